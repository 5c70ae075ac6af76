#include "runtime/devices/cpu/device.h"

#include <algorithm>
#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "base/os/memory.h"
#include "base/os/threads.h"
#include "runtime/devices/cpu/finalized.h"
#include "runtime/devices/cpu/pool.h"
#include "runtime/devices/speed.h"
#include "runtime/exec/cancel.h"

namespace anyshape::runtime::cpu {
namespace {

constexpr Speed one_core{32, 32};

struct CopyArguments {
  static constexpr int64_t task_bytes = int64_t{64} << 10U;
  std::byte* to;
  const std::byte* from;
  int64_t bytes;
};

ANYSHAPE_KERNEL_CALL void copy_kernel(const void* arguments, int64_t task, void* /*scratch*/,
                                      module::TaskState* /*state*/) {
  const auto& [to, from, bytes] = *static_cast<const CopyArguments*>(arguments);
  const int64_t offset = task * CopyArguments::task_bytes;
  std::memcpy(to + offset, from + offset, std::min(CopyArguments::task_bytes, bytes - offset));
}

class HostQueue final : public Queue {
 public:
  HostQueue(std::span<const module::CpuKernel> kernels, int threads)
      : kernels_(kernels), host_(threads) {}

  void begin(const RunOptions& options) override { options_ = &options; }
  bool reads_accesses() const override { return false; }

  void launch(const Launch& launch) override {
    add(kernels_[launch.kernel], launch.arguments, launch.work, launch.dispatch);
  }
  void upload(uint64_t to, const std::byte* from, size_t bytes) override {
    copy(to, host_address(from), bytes);
  }
  void download(std::byte* to, uint64_t from, size_t bytes) override {
    copy(host_address(to), from, bytes);
  }
  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    const CopyArguments copy{host_pointer(to), host_pointer(from), static_cast<int64_t>(bytes)};
    const int64_t tasks = (copy.bytes + CopyArguments::task_bytes - 1) / CopyArguments::task_bytes;
    add(copy_kernel, std::as_bytes(std::span(&copy, 1)), {tasks, 0, copy.bytes, copy.bytes},
        no_dispatch);
  }

  std::optional<Fault> finish() override {
    run_loops();
    return std::exchange(fault_, std::nullopt);
  }

 private:
  static constexpr size_t no_dispatch = SIZE_MAX;
  static constexpr double worth_a_round = 400;
  static constexpr double worth_waking_workers = 10'000;

  struct Note {
    size_t argument_offset;
    size_t dispatch;
  };

  void run_loops() {
    for (size_t i = 0; i < loops_.size(); ++i) {
      loops_[i].arguments = arguments_.data() + notes_[i].argument_offset;
      loops_[i].shared = loops_[i].shared && shared_nanoseconds_ >= worth_waking_workers;
    }
    const size_t scratch_stride = reserve_scratch();
    const bool is_watched = options_->after_dispatch || !options_->dispatch_nanoseconds.empty();
    if (is_watched) loop_start_ = os::now_nanoseconds();
    Job job{.loops = loops_,
            .threads = host_.threads(),
            .scratch = host_pointer(scratch_.address),
            .scratch_stride = scratch_stride,
            .cancel = options_->cancel,
            .watcher = current_watcher(),
            .after_loop = is_watched ? &after_loop_ : nullptr};
    run(job);
    if (job.cancelled) fail_as_cancelled();
    if (job.faulted) fault_ = {notes_[job.fault_loop].dispatch, job.fault};
    loops_.clear();
    notes_.clear();
    arguments_.clear();
    shared_nanoseconds_ = waiting_nanoseconds_ = 0;
  }

  void add(module::CpuKernel kernel, std::span<const std::byte> arguments, const Work& work,
           size_t dispatch) {
    // Run what is queued, so that cancellation is checked. A run that found the thread pool busy
    // also gets another chance at it.
    if (waiting_nanoseconds_ >= longest_stretch_nanoseconds) {
      run_loops();
      stop_if_cancelled(*options_);
    }
    if (work.tasks <= 0 || fault_) return;
    const double estimate = one_core.nanoseconds_for(work);
    waiting_nanoseconds_ += estimate;
    const double cost = estimate == 0 ? worth_waking_workers : estimate;
    const bool shared = work.tasks > 1 && cost >= worth_a_round;
    if (shared) shared_nanoseconds_ += cost;
    scratch_bytes_ = std::max(scratch_bytes_, work.scratch_bytes);
    loops_.push_back({kernel, nullptr, work.tasks, shared, work.operations / work.tasks});
    notes_.push_back({arguments_.size(), dispatch});
    arguments_.insert(arguments_.end(), arguments.begin(), arguments.end());
    arguments_.resize(align_up(arguments_.size(), alignof(std::max_align_t)));
  }

  // Reserves scratch for all threads, and gives the stride between their blocks.
  size_t reserve_scratch() {
    // Whole pages keep one core's prefetcher out of another's scratch.
    constexpr size_t prefetch_span = 4096;
    // Scratch that fills much of a cache goes on a huge page, whose contiguous addresses map evenly
    // to the cache's sets.
    constexpr size_t cache_filling = size_t{128} << 10U;
    constexpr size_t huge_page = size_t{2} << 20U;
    const auto stride = align_up<size_t>(std::exchange(scratch_bytes_, 0), prefetch_span);
    const size_t bytes = host_.threads() * stride;
    if (bytes > 0) {
      reserve(host_, scratch_, bytes < cache_filling ? bytes : std::max(bytes, huge_page));
    }
    return stride;
  }

  void after_loop(size_t loop) {
    if (const size_t dispatch = notes_[loop].dispatch; dispatch != no_dispatch) {
      if (!options_->dispatch_nanoseconds.empty()) {
        options_->dispatch_nanoseconds[dispatch] += os::now_nanoseconds() - loop_start_;
      }
      if (options_->after_dispatch) options_->after_dispatch(dispatch);
    }
    loop_start_ = os::now_nanoseconds();
  }

  std::span<const module::CpuKernel> kernels_;
  Host host_;
  const RunOptions* options_ = nullptr;
  const std::function<void(size_t)> after_loop_ = [this](size_t loop) { after_loop(loop); };
  std::vector<ParallelLoop> loops_;
  std::vector<Note> notes_;  // One for each loop.
  std::vector<std::byte> arguments_;
  std::optional<Fault> fault_;
  double waiting_nanoseconds_ = 0;
  double shared_nanoseconds_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t loop_start_ = 0;
  DeviceMemory scratch_;
};

class HostCode final : public Code {
 public:
  HostCode(Image image, int threads) : image_(std::move(image)), threads_(threads) {}

  std::unique_ptr<Queue> make_queue() override {
    return std::make_unique<HostQueue>(image_.kernels, threads_);
  }

 private:
  Image image_;
  int threads_;
};

}  // namespace

DeviceMemory Host::allocate(size_t bytes) {
  const std::shared_ptr<std::byte> pages = os::allocate_pages(bytes);
  return {pages, host_address(pages.get()), bytes};
}

std::unique_ptr<Code> Host::load(const module::Program& program) {
  if (program.target.is_finalized) return load_finalized(*this, program);
  return load(load_image(program));
}

std::unique_ptr<Code> Host::load(Image image) const {
  return std::make_unique<HostCode>(std::move(image), threads_);
}

}  // namespace anyshape::runtime::cpu
