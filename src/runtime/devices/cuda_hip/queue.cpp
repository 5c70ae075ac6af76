#include "runtime/devices/cuda_hip/queue.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/align.h"
#include "base/progress.h"
#include "runtime/devices/speed.h"
#include "runtime/exec/cancel.h"

namespace anyshape::runtime::cuda_hip {
namespace {

using Grid = std::array<uint32_t, 3>;

// Each launch since the last wait has a fault record, and a slice of device memory for arguments
// that do not fit the parameter block.
constexpr size_t most_launches = 1024;
constexpr size_t records_bytes = most_launches * sizeof(module::IndexFault);
constexpr size_t least_spill_bytes = size_t{64} << 10U;

// A stream cannot be stopped, so a run that may be cancelled waits for it now and then.
constexpr Speed slow_gpu{1000, 100};

class DriverQueue final : public Queue {
 public:
  DriverQueue(Context& context, std::span<const Function> functions)
      : context_(context), driver_(context.driver), api_(driver_.api), functions_(functions) {
    context_.with_current([&] {
      Handle stream = nullptr;
      driver_.call(api_.create_stream, &stream, non_blocking_stream);
      stream_ = context_.own(stream, api_.destroy_stream);
    });
  }
  DriverQueue(const DriverQueue&) = delete;
  DriverQueue& operator=(const DriverQueue&) = delete;
  ~DriverQueue() override { settle(); }

  void begin(const RunOptions& options) override {
    context_.require_usable();
    options_ = &options;
  }

  void launch(const Launch& launch) override {
    if (launch.work.tasks <= 0) return;
    perform([&] {
      const bool may_be_cancelled = options_->cancel != nullptr || current_watcher() != nullptr;
      if (may_be_cancelled && unfinished_nanoseconds_ >= longest_stretch_nanoseconds) drain();
      stop_if_cancelled(*options_);
      const Function& function = functions_[launch.kernel];
      require_within_limits(function.kernel, launch);
      if (launch.grid) return start(function, *launch.grid, launch.work, launch.arguments.data());
      dispatch(function, launch);
    });
  }

  void upload(uint64_t to, const std::byte* from, size_t bytes) override {
    if (bytes > 0) perform([&] { enqueue(api_.upload, to, from, bytes); });
  }
  void download(std::byte* to, uint64_t from, size_t bytes) override {
    if (bytes > 0) perform([&] { enqueue(api_.download, to, from, bytes); });
  }
  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    if (bytes > 0) perform([&] { enqueue(api_.copy, to, from, bytes); });
  }

  std::optional<Fault> finish() override {
    perform([&] {
      drain();
      stop_if_cancelled(*options_);
    });
    return std::exchange(fault_, std::nullopt);
  }

 private:
  // Waits for the stream before an exception escapes, since unwinding may free host memory that a
  // download is still to write.
  template <typename Body>
  void perform(const Body& body) {
    try {
      context_.with_current(body);
    } catch (...) {
      settle();
      throw;
    }
  }

  void settle() noexcept {
    if (std::exchange(is_busy_, false)) context_.call_quietly(api_.wait, stream_.get());
  }

  template <typename Type, typename... Arguments>
  void enqueue(const Entry<Type>& entry, Arguments... arguments) {
    is_busy_ = true;
    driver_.call(entry, arguments..., stream_.get());
  }

  // HIP wants fewer than 2^32 threads on each axis of a launch.
  int64_t most_workgroups(const WorkgroupKernel& kernel) const {
    return std::min<int64_t>(context_.gpu.most_workgroups, UINT32_MAX / kernel.threads[0]);
  }

  void require_within_limits(const WorkgroupKernel& kernel, const Launch& launch) const {
    const Gpu& gpu = context_.gpu;
    require_32_bit_indices(launch, gpu.name);
    kernel.require_block_of(launch);
    const uint64_t shared = kernel.fixed_bytes + kernel.sized_bytes(launch.work.scratch_bytes);
    require_at_most(launch, static_cast<int64_t>(shared), gpu.most_shared_bytes,
                    "bytes of workgroup memory", gpu.name);
    if (!launch.grid) return;
    const auto [x, y, z] = *launch.grid;
    require_at_most(launch, x, most_workgroups(kernel), "workgroups on the x axis", gpu.name);
    require_at_most(launch, std::max(y, z), UINT16_MAX, "workgroups on the y or z axis", gpu.name);
  }

  void make_notes() {
    size_t spill_bytes = least_spill_bytes;
    for (const Function& function : functions_) {
      spill_bytes = std::max<size_t>(spill_bytes, function.kernel.arguments.bytes);
    }
    spills_.resize(align_up(spill_bytes, cache_line_bytes));
    notes_ = context_.allocate(records_bytes + spills_.size());
    clear_records();
  }

  void clear_records() { enqueue(api_.fill, notes_.address, uint8_t{0}, records_bytes); }

  Address spill(std::span<const std::byte> arguments) {
    const size_t offset = spilled_bytes_;
    spilled_bytes_ += align_up(arguments.size(), cache_line_bytes);
    std::ranges::copy(arguments, &spills_[offset]);
    const Address address = notes_.address + records_bytes + offset;
    enqueue(api_.upload, address, &spills_[offset], arguments.size());
    return address;
  }

  void dispatch(const Function& function, const Launch& launch) {
    const WorkgroupKernel& kernel = function.kernel;
    const std::span<const std::byte> arguments = launch.arguments.first(kernel.arguments.bytes);
    const bool is_spilled = spills(kernel.arguments);
    if (notes_.owner == nullptr) make_notes();
    if (dispatches_.size() == most_launches ||
        (is_spilled && spilled_bytes_ + arguments.size() > spills_.size())) {
      drain();
    }
    const Address record = notes_.address + dispatches_.size() * sizeof(module::IndexFault);
    dispatches_.push_back(launch.dispatch);
    const Address spilled = is_spilled ? spill(arguments) : 0;

    const bool is_timed = !options_->dispatch_nanoseconds.empty();
    if (is_timed) mark(started_);
    alignas(Address) std::array<std::byte, module::most_push_constant_bytes> block{};
    const int64_t step = most_workgroups(kernel);
    for (int64_t first = 0; first < launch.work.tasks; first += step) {
      const auto from = static_cast<uint32_t>(first);
      const auto end = static_cast<uint32_t>(std::min(first + step, launch.work.tasks));
      kernel.write_block(block, {record, from, end}, arguments, spilled);
      start(function, {end - from, 1, 1}, launch.work, block.data());
    }
    unfinished_nanoseconds_ += slow_gpu.nanoseconds_for(launch.work);
    if (is_timed) options_->dispatch_nanoseconds[launch.dispatch] += nanoseconds_since_started();
  }

  // The driver copies the block before it returns.
  void start(const Function& function, const Grid& grid, const Work& work, const std::byte* block) {
    const WorkgroupKernel& kernel = function.kernel;
    size_t bytes = kernel.argument_bytes();
    std::array<void*, 5> extra{host_pointer(parameters_key), const_cast<std::byte*>(block),
                               host_pointer(parameter_bytes_key), &bytes,
                               host_pointer(driver_.numbers.end_key)};
    is_busy_ = true;
    driver_.call(api_.launch, function.handle, grid[0], grid[1], grid[2], kernel.threads[0],
                 kernel.threads[1], kernel.threads[2],
                 static_cast<unsigned>(kernel.sized_bytes(work.scratch_bytes)), stream_.get(),
                 nullptr, bytes == 0 ? nullptr : extra.data());
  }

  void mark(std::shared_ptr<void>& event) {
    if (event == nullptr) {
      Handle made = nullptr;
      driver_.call(api_.create_event, &made, 0U);
      event = context_.own(made, api_.destroy_event);
    }
    enqueue(api_.record_event, event.get());
  }

  int64_t nanoseconds_since_started() {
    mark(ended_);
    driver_.call(api_.wait, stream_.get());
    float milliseconds = 0;
    driver_.call(api_.get_elapsed, &milliseconds, started_.get(), ended_.get());
    return std::llround(1e6 * milliseconds);
  }

  // Waits for all commands, and reads the faults that they left.
  void drain() {
    records_.resize(dispatches_.size());
    if (!records_.empty()) {
      enqueue(api_.download, records_.data(), notes_.address, std::span(records_).size_bytes());
    }
    if (is_busy_) driver_.call(api_.wait, stream_.get());
    is_busy_ = false;
    const auto found = std::ranges::find_if(records_, [](const auto& at) { return at.site != 0; });
    if (found != records_.end()) {
      if (!fault_) fault_ = {dispatches_[found - records_.begin()], *found};
      clear_records();
    }
    dispatches_.clear();
    spilled_bytes_ = 0;
    unfinished_nanoseconds_ = 0;
  }

  Context& context_;
  const Driver& driver_;
  const Api& api_;
  std::span<const Function> functions_;
  const RunOptions* options_ = nullptr;
  std::shared_ptr<void> stream_;
  std::shared_ptr<void> started_;
  std::shared_ptr<void> ended_;

  DeviceMemory notes_;              // The fault records, then the arguments that spill.
  std::vector<std::byte> spills_;   // The host's copy, which an upload may read until it is done.
  std::vector<size_t> dispatches_;  // One for each record in use.
  std::vector<module::IndexFault> records_;
  size_t spilled_bytes_ = 0;
  double unfinished_nanoseconds_ = 0;
  bool is_busy_ = false;
  std::optional<Fault> fault_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(Context& context, std::span<const Function> functions) {
  return std::make_unique<DriverQueue>(context, functions);
}

}  // namespace anyshape::runtime::cuda_hip
