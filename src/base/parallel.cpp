#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "base/os/stack.h"
#include "base/os/threads.h"
#include "base/progress.h"

namespace anyshape {

void run_in_parallel(size_t count, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  std::atomic<size_t> done = 0;
  const auto work = [&] {
    try {
      for (size_t i = next++; i < count; i = next++, ++done) {
        report_progress(done, count);
        const os::ForkDelay while_in_job;
        job(i);
      }
    } catch (...) {
      next = count;  // The other threads take no more.
      throw;
    }
  };
  const os::ForkWindow while_waiting_for_helpers;
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(os::available_cpus(), count)) {
    helpers.push_back(
        std::async(std::launch::async | std::launch::deferred, os::with_ample_stack, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace anyshape
