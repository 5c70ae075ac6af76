#include "runtime/load/compile_mutex.h"

#include <chrono>
#include <thread>
#include <utility>

#include "base/os/threads.h"
#include "base/progress.h"

namespace anyshape::runtime {

CompileMutex::Lock::Lock(CompileMutex& owner) : mutex_(owner.of_this_process()) {
  while (!mutex_->try_lock()) {
    stop_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::shared_ptr<std::mutex> CompileMutex::of_this_process() {
  const int generation = os::fork_generation();
  const std::lock_guard lock(os::fork_safe_mutex());
  if (std::exchange(fork_generation_, generation) != generation) {
    mutex_ = std::make_shared<std::mutex>();
  }
  return mutex_;
}

}  // namespace anyshape::runtime
