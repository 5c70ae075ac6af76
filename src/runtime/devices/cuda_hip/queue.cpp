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

// Each launch since the last wait has a fault record, and a slice of device memory for arguments
// that do not fit the parameter block.
constexpr size_t most_launches = 1024;
constexpr size_t records_bytes = most_launches * sizeof(module::IndexFault);
constexpr size_t least_spill_bytes = size_t{64} << 10U;

// A stream cannot be stopped, so a run that may be cancelled waits for it now and then. The figures
// are about those of one compute unit's float32 lanes, and its share of a small card's bandwidth.
Speed speed_of(const Gpu& gpu) { return {250.0 * gpu.compute_units, 8.0 * gpu.compute_units}; }

// Launches are held back until another command or a wait, so that the Launcher sees them together.
class DriverQueue final : public Queue {
 public:
  DriverQueue(OpenGpu& gpu, std::span<const Function> functions)
      : open_(gpu),
        context_(*gpu.context),
        driver_(context_.driver),
        api_(driver_.api),
        functions_(functions),
        speed_(speed_of(context_.gpu)),
        stream_(gpu.streams.take()),
        launcher_(context_, *stream_) {}
  DriverQueue(const DriverQueue&) = delete;
  DriverQueue& operator=(const DriverQueue&) = delete;
  ~DriverQueue() override { open_.streams.give_back(std::move(stream_)); }

  void begin(const RunOptions& options) override {
    context_.require_usable();
    options_ = &options;
  }

  void launch(const Launch& launch) override {
    if (launch.work.tasks <= 0) return;
    abandoning_on_failure([&] {
      const bool may_be_cancelled = options_->cancel != nullptr || current_watcher() != nullptr;
      if (may_be_cancelled && unfinished_nanoseconds_ >= longest_stretch_nanoseconds) {
        perform([&] { drain(); });
      }
      stop_if_cancelled(*options_);
      const Function& function = functions_[launch.kernel];
      require_within_limits(function.kernel, launch);
      if (!launch.grid) return dispatch(function, launch);
      perform([&] {
        launcher_.launch_alone(call_of(function, *launch.grid, launch.work),
                               launch.arguments.data());
      });
    });
  }

  void upload(uint64_t to, const std::byte* from, size_t bytes) override {
    if (bytes > 0) perform([&] { stream_->upload(to, from, bytes); });
  }
  void download(std::byte* to, uint64_t from, size_t bytes) override {
    if (bytes > 0) perform([&] { stream_->download(to, from, bytes); });
  }
  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    if (bytes > 0) perform([&] { enqueue(api_.copy, to, from, bytes); });
  }
  void follow_default_stream() override {
    perform([&] { stream_->follow_default_stream(); });
  }

  std::optional<Fault> finish() override {
    perform([&] { drain(); });
    stop_if_cancelled(*options_);
    return std::exchange(fault_, std::nullopt);
  }

 private:
  // Waits for the stream before an exception escapes, since unwinding may free memory that a
  // command still uses.
  template <typename Body>
  void abandoning_on_failure(const Body& body) {
    try {
      body();
    } catch (...) {
      stream_->abandon();
      throw;
    }
  }

  // Calls `body` with the GPU current, and with all earlier commands in the stream.
  template <typename Body>
  void perform(const Body& body) {
    abandoning_on_failure([&] {
      context_.with_current([&] {
        send_calls();
        body();
      });
    });
  }

  template <typename Type, typename... Arguments>
  void enqueue(const Entry<Type>& entry, Arguments... arguments) {
    driver_.call(entry, arguments..., stream_->next_command());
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
    notes_ = open_.memory->allocate(records_bytes + spills_.size());
    perform([&] { clear_records(); });
  }

  void clear_records() { enqueue(api_.fill, notes_.address, uint8_t{0}, records_bytes); }

  Address spill_address(size_t offset) const { return notes_.address + records_bytes + offset; }

  Address spill(std::span<const std::byte> arguments) {
    const size_t offset = spilled_bytes_;
    spilled_bytes_ += align_up(arguments.size(), cache_line_bytes);
    std::ranges::copy(arguments, &spills_[offset]);
    return spill_address(offset);
  }

  static KernelCall call_of(const Function& function, std::array<uint32_t, 3> grid,
                            const Work& work) {
    return {&function, grid,
            static_cast<uint32_t>(function.kernel.sized_bytes(work.scratch_bytes))};
  }

  void dispatch(const Function& function, const Launch& launch) {
    const WorkgroupKernel& kernel = function.kernel;
    const std::span<const std::byte> arguments = launch.arguments.first(kernel.arguments.bytes);
    const bool is_spilled = spills(kernel.arguments);
    if (notes_.owner == nullptr) make_notes();
    if (dispatches_.size() == most_launches ||
        (is_spilled && spilled_bytes_ + arguments.size() > spills_.size())) {
      perform([&] { drain(); });
    }
    const Address record = notes_.address + dispatches_.size() * sizeof(module::IndexFault);
    dispatches_.push_back(launch.dispatch);
    if (launch.may_fault) records_.resize(dispatches_.size());
    const Address spilled = is_spilled ? spill(arguments) : 0;

    const bool is_timed = !options_->dispatch_nanoseconds.empty();
    if (is_timed) perform([&] { mark(started_); });
    const int64_t step = most_workgroups(kernel);
    for (int64_t first = 0; first < launch.work.tasks; first += step) {
      const auto from = static_cast<uint32_t>(first);
      const auto end = static_cast<uint32_t>(std::min(first + step, launch.work.tasks));
      KernelCall& call = calls_.emplace_back(call_of(function, {end - from, 1, 1}, launch.work));
      kernel.write_block(call.block, {record, from, end}, arguments, spilled);
    }
    unfinished_nanoseconds_ += speed_.nanoseconds_for(launch.work);
    if (!is_timed) return;
    perform(
        [&] { options_->dispatch_nanoseconds[launch.dispatch] += nanoseconds_since_started(); });
  }

  void send_calls() {
    if (const size_t sent = std::exchange(sent_spill_bytes_, spilled_bytes_);
        sent < spilled_bytes_) {
      stream_->upload(spill_address(sent), &spills_[sent], spilled_bytes_ - sent);
    }
    launcher_.launch(calls_);
    calls_.clear();
  }

  void mark(std::shared_ptr<void>& event) {
    if (event == nullptr) event = context_.make_event(0);
    enqueue(api_.record_event, event.get());
  }

  int64_t nanoseconds_since_started() {
    mark(ended_);
    stream_->wait();
    float milliseconds = 0;
    driver_.call(api_.get_elapsed, &milliseconds, started_.get(), ended_.get());
    return std::llround(1e6 * milliseconds);
  }

  // Waits for the stream, and reads the faults that its commands left.
  void drain() {
    const std::span<std::byte> records = std::as_writable_bytes(std::span(records_));
    stream_->download(records.data(), notes_.address, records.size());
    stream_->wait();
    launcher_.free_evicted();
    const auto found = std::ranges::find_if(records_, [](const auto& at) { return at.site != 0; });
    if (found != records_.end()) {
      if (!fault_) fault_ = {dispatches_[found - records_.begin()], *found};
      clear_records();
    }
    dispatches_.clear();
    records_.clear();
    spilled_bytes_ = sent_spill_bytes_ = 0;
    unfinished_nanoseconds_ = 0;
  }

  OpenGpu& open_;
  Context& context_;
  const Driver& driver_;
  const Api& api_;
  std::span<const Function> functions_;
  const Speed speed_;
  const RunOptions* options_ = nullptr;
  std::unique_ptr<Stream> stream_;
  Launcher launcher_;
  std::vector<KernelCall> calls_;  // Those that are held back.
  std::shared_ptr<void> started_;
  std::shared_ptr<void> ended_;

  // The fault records, then the arguments that spill. The records are not in mapped host memory,
  // where each thread with a bad index would make an atomic operation across the bus.
  DeviceMemory notes_;
  std::vector<size_t> dispatches_;           // One for each record in use.
  std::vector<module::IndexFault> records_;  // Up to the last that a kernel may write.
  std::vector<std::byte> spills_;            // The host's copy.
  size_t spilled_bytes_ = 0;
  size_t sent_spill_bytes_ = 0;
  double unfinished_nanoseconds_ = 0;
  std::optional<Fault> fault_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(OpenGpu& gpu, std::span<const Function> functions) {
  return std::make_unique<DriverQueue>(gpu, functions);
}

}  // namespace anyshape::runtime::cuda_hip
