#include "runtime/devices/cpu/finalized.h"

#include <array>
#include <cstring>

#include "runtime/devices/workgroups.h"

namespace anyshape::runtime::cpu {
namespace {

// What the host's queue passes to a task. The launch's own arguments follow it.
struct WorkgroupCall {
  module::CpuKernel entry = nullptr;
  const WorkgroupKernel* kernel = nullptr;  // Null if the launch gave the whole block.
  module::CpuGrid grid;
};
static_assert(offsetof(WorkgroupCall, grid) + sizeof(module::CpuGrid) == sizeof(WorkgroupCall));

// The argument block is built in the task, because the addresses of the fault record and of the
// arguments are not known earlier.
[[gnu::noinline]] void call_entry(const void* arguments, int64_t task, void* scratch,
                                  module::TaskState* state) {
  const auto& call = *static_cast<const WorkgroupCall*>(arguments);
  if (call.kernel == nullptr) return call.entry(&call.grid, task, scratch, state);
  struct {
    module::CpuGrid grid;
    std::array<std::byte, module::most_push_constant_bytes> block;
  } own{call.grid};
  const std::byte* given = static_cast<const std::byte*>(arguments) + sizeof call;
  call.kernel->write_block(own.block, {host_address(&state->fault), 0, call.grid.x},
                           {given, static_cast<size_t>(call.kernel->arguments.bytes)},
                           host_address(given));
  call.entry(&own, task, scratch, state);
}

// MinGW's GCC 12 cannot compile all of that with a kernel's calling convention.
ANYSHAPE_KERNEL_CALL void run_workgroup(const void* arguments, int64_t task, void* scratch,
                                        module::TaskState* state) {
  call_entry(arguments, task, scratch, state);
}

class FinalizedQueue final : public Queue {
 public:
  FinalizedQueue(const Image& image, std::span<const WorkgroupKernel> kernels,
                 std::unique_ptr<Queue> host)
      : image_(image), kernels_(kernels), host_(std::move(host)) {}

  void begin(const RunOptions& options) override { host_->begin(options); }

  void launch(const Launch& launch) override {
    if (launch.work.tasks <= 0) return;
    const WorkgroupKernel& kernel = kernels_[launch.kernel];
    require_32_bit_indices(launch, "the portable program");
    kernel.require_block_of(launch);
    const auto [x, y, z] =
        launch.grid.value_or(std::array{static_cast<uint32_t>(launch.work.tasks), 1U, 1U});
    const WorkgroupCall call{
        image_.kernels[launch.kernel], launch.grid ? nullptr : &kernel, {x, y, z}};
    bytes_.resize(sizeof call);
    std::memcpy(bytes_.data(), &call, sizeof call);
    bytes_.insert(bytes_.end(), launch.arguments.begin(), launch.arguments.end());
    Work work = launch.work;
    work.scratch_bytes = static_cast<int64_t>(kernel.cpu_scratch_bytes(work.scratch_bytes));
    host_->launch({.arguments = bytes_, .work = work, .dispatch = launch.dispatch});
  }

  void upload(uint64_t to, const std::byte* from, size_t bytes) override {
    host_->upload(to, from, bytes);
  }
  void download(std::byte* to, uint64_t from, size_t bytes) override {
    host_->download(to, from, bytes);
  }
  void copy(uint64_t to, uint64_t from, size_t bytes) override { host_->copy(to, from, bytes); }
  std::optional<Fault> finish() override { return host_->finish(); }

 private:
  const Image& image_;
  std::span<const WorkgroupKernel> kernels_;
  std::unique_ptr<Queue> host_;
  std::vector<std::byte> bytes_;
};

class FinalizedCode final : public Code {
 public:
  FinalizedCode(const Host& host, const module::Program& program)
      : image_(load_image(program)),
        kernels_(workgroup_kernels(program)),
        caller_(host.load(Image{.kernels = {run_workgroup}})) {}

  std::unique_ptr<Queue> make_queue() override {
    return std::make_unique<FinalizedQueue>(image_, kernels_, caller_->make_queue());
  }

 private:
  Image image_;
  std::vector<WorkgroupKernel> kernels_;
  std::unique_ptr<Code> caller_;
};

}  // namespace

std::unique_ptr<Code> load_finalized(const Host& host, const module::Program& program) {
  return std::make_unique<FinalizedCode>(host, program);
}

}  // namespace anyshape::runtime::cpu
