#include "runtime/devices/cpu/job.h"

#include <algorithm>

namespace anyshape::runtime::cpu {
namespace {

// A poll takes some 100 ns, and this much work about a millisecond.
constexpr int64_t fuel_between_polls = int64_t{1} << 21U;
// Estimates may be far too low, so no more tasks than this come between two polls.
constexpr int64_t most_tasks_between_polls = 64;

struct ThreadState : module::TaskState {
  Job* job = nullptr;
  int thread = 0;
};

ANYSHAPE_KERNEL_CALL void poll_job(module::TaskState* state) {
  const auto& own = static_cast<const ThreadState&>(*state);
  state->fuel = own.job->poll(own.thread) ? -1 : fuel_between_polls;
}

}  // namespace

void Job::run_tasks(size_t loop, int64_t first, int64_t end, int thread) {
  thread_local int64_t fuel_left = 0;
  const module::CpuKernel kernel = loops[loop].kernel;
  const void* arguments = loops[loop].arguments;
  const int64_t task_cost = std::clamp(
      loops[loop].task_cost, fuel_between_polls / most_tasks_between_polls, fuel_between_polls);
  std::byte* own_scratch = scratch + thread * scratch_stride;
  ThreadState state{{.fuel = fuel_left, .poll = poll_job}, this, thread};
  for (int64_t task = first; task < end; ++task) {
    state.fuel -= task_cost;
    if (state.fuel < 0) poll_job(&state);
    if (state.fuel < 0) break;
    kernel(arguments, task, own_scratch, &state);
  }
  fuel_left = state.fuel;
  if (state.fault.site != 0 && !faulted.exchange(true)) {
    fault = state.fault;
    fault_loop = loop;
  }
}

bool Job::poll(int thread) {
  if (thread == 0 && watcher != nullptr && watcher->wants_to_stop()) cancelled = true;
  return is_cancelled();
}

bool Job::is_cancelled() {
  if (cancel != nullptr && cancel->load(std::memory_order_relaxed)) cancelled = true;
  return cancelled;
}

size_t Job::start() { return is_cancelled() ? loops.size() : 0; }

size_t Job::finish(size_t loop) {
  // The next loop must not read what a task left undone.
  if (cancelled) return loops.size();
  if (after_loop != nullptr) (*after_loop)(loop);
  const size_t next = loop + 1;
  if (next == loops.size() || faulted.load(std::memory_order_relaxed)) return loops.size();
  return is_cancelled() ? loops.size() : next;
}

}  // namespace anyshape::runtime::cpu
