#include "runtime/cpu/job.h"

namespace anyshape::runtime::cpu {

void Job::run_tasks(size_t step, int64_t first, int64_t end, int thread) {
  const module::CpuKernel kernel = steps[step].kernel;
  const void* arguments = steps[step].arguments;
  std::byte* own_scratch = scratch + thread * scratch_stride;
  module::IndexFault found;
  for (int64_t task = first; task < end; ++task) kernel(arguments, task, own_scratch, &found);
  if (found.site != 0 && !faulted.exchange(true)) {
    fault = found;
    fault_step = step;
  }
}

size_t Job::start() {
  if (cancel == nullptr || !cancel->load(std::memory_order_relaxed)) return 0;
  cancelled = true;
  return steps.size();
}

size_t Job::finish(size_t step) {
  if (after_step != nullptr) (*after_step)(step);
  const size_t next = step + 1;
  if (next == steps.size() || faulted.load(std::memory_order_relaxed)) return steps.size();
  return start() == 0 ? next : steps.size();
}

}  // namespace anyshape::runtime::cpu
