#include "worst_case_device.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "interpreter/interpret.h"
#include "module/compute_units.h"
#include "tensor/arithmetic.h"

namespace anyshape::testing {
namespace {

/// An address is the number of an allocation, above the offset in it.
class Heap {
 public:
  runtime::DeviceMemory allocate(size_t bytes) {
    const auto allocation = std::make_shared<Allocation>();
    allocation->bytes.resize(bytes);
    allocation->block = {allocation->bytes, std::vector<bool>(bytes)};
    allocations_.push_back(allocation);
    return {allocation, allocations_.size() << offset_bits, bytes};
  }

  /// Null for the address of an empty tensor.
  kernel::DeviceBlock* block_at(uint64_t address) const {
    const uint64_t number = address >> offset_bits;
    const auto allocation = number == 0 ? nullptr : allocations_.at(number - 1).lock();
    return allocation ? &allocation->block : nullptr;
  }

  static int64_t offset_of(uint64_t address) {
    return static_cast<int64_t>(address % (uint64_t{1} << offset_bits));
  }

  std::byte* bytes_at(uint64_t address) const {
    return block_at(address)->bytes.data() + offset_of(address);
  }

  std::vector<bool>::iterator marks_at(uint64_t address) const {
    return block_at(address)->is_written.begin() + offset_of(address);
  }

 private:
  struct Allocation {
    std::vector<std::byte> bytes;
    kernel::DeviceBlock block;
  };

  static constexpr unsigned offset_bits = 40;
  std::vector<std::weak_ptr<Allocation>> allocations_;
};

uint64_t read_bits(std::span<const std::byte> arguments, int offset, DType type) {
  uint64_t bits = 0;
  std::memcpy(&bits, &arguments[offset], size_of(type));
  return bits;
}

/// Does each command at once.
class InterpretingQueue final : public runtime::Queue {
 public:
  InterpretingQueue(const Heap& heap, std::span<const kernel::Kernel> kernels)
      : heap_(heap), kernels_(kernels) {}

  void begin(const runtime::RunOptions& /*options*/) override { fault_.reset(); }

  void launch(const runtime::Launch& launch) override {
    if (fault_) return;
    const kernel::Kernel& kernel = kernels_[launch.kernel];
    const module::ArgumentLayout layout =
        module::lay_out_arguments(kernel.argument_count(), kernel::scalar_types(kernel));
    kernel::Dispatch dispatch{.tasks = launch.work.tasks,
                              .workgroup_bytes = launch.work.scratch_bytes,
                              .accuracy = kernel::Accuracy::worst};
    kernel::DeviceBlock nothing;
    for (int i = 0; i < layout.address_count; ++i) {
      const uint64_t address =
          read_bits(launch.arguments, module::ArgumentLayout::address_offset(i), DType::u64);
      const auto [begin, end, is_written] = launch.accesses[i];
      kernel::DeviceBlock* block = begin < end ? heap_.block_at(begin) : &nothing;
      const int64_t first = Heap::offset_of(begin);
      dispatch.addresses.push_back({block, first + static_cast<int64_t>(address - begin), first,
                                    first + static_cast<int64_t>(end - begin), is_written});
    }
    for (const auto [type, offset] : layout.scalars) {
      dispatch.scalars.push_back(
          tensor::to_integer(type, read_bits(launch.arguments, offset, type)));
    }
    const module::IndexFault fault = kernel::interpret(kernel, dispatch).fault;
    if (fault.site != 0) fault_ = {launch.dispatch, fault};
  }

  void upload(uint64_t to, const std::byte* from, size_t bytes) override {
    if (bytes == 0) return;
    std::copy_n(from, bytes, heap_.bytes_at(to));
    std::fill_n(heap_.marks_at(to), bytes, true);
  }

  void download(std::byte* to, uint64_t from, size_t bytes) override {
    if (bytes > 0) std::copy_n(heap_.bytes_at(from), bytes, to);
  }

  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    if (bytes == 0) return;
    std::copy_n(heap_.bytes_at(from), bytes, heap_.bytes_at(to));
    std::copy_n(heap_.marks_at(from), bytes, heap_.marks_at(to));
  }

  std::optional<runtime::Fault> finish() override { return fault_; }

 private:
  const Heap& heap_;
  std::span<const kernel::Kernel> kernels_;
  std::optional<runtime::Fault> fault_;
};

class InterpretedCode final : public runtime::Code {
 public:
  InterpretedCode(const Heap& heap, std::span<const kernel::Kernel> kernels)
      : heap_(heap), kernels_(kernels) {}

  std::unique_ptr<runtime::Queue> make_queue() override {
    return std::make_unique<InterpretingQueue>(heap_, kernels_);
  }

 private:
  const Heap& heap_;
  std::span<const kernel::Kernel> kernels_;
};

class WorstCaseDevice final : public runtime::Device {
 public:
  explicit WorstCaseDevice(std::vector<kernel::Kernel> kernels) : kernels_(std::move(kernels)) {}

  std::string name() const override { return "interpreter"; }
  bool is_host() const override { return false; }
  int threads() const override { return module::nominal_compute_units; }
  runtime::DeviceMemory allocate(size_t bytes) override { return heap_.allocate(bytes); }
  std::unique_ptr<runtime::Code> load(const module::Program& /*program*/) override {
    return std::make_unique<InterpretedCode>(heap_, kernels_);
  }

 private:
  Heap heap_;
  std::vector<kernel::Kernel> kernels_;
};

}  // namespace

std::shared_ptr<runtime::Device> worst_case_device(std::vector<kernel::Kernel> kernels) {
  return std::make_shared<WorstCaseDevice>(std::move(kernels));
}

}  // namespace anyshape::testing
