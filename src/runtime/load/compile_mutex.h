#pragma once

#include <memory>
#include <mutex>

namespace anyshape::runtime {

/// Lets one thread at a time compile for a model that is open. A thread that waits can be
/// interrupted, and a forked child never finds it held.
class CompileMutex {
 public:
  class Lock {
   public:
    explicit Lock(CompileMutex& owner);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { mutex_->unlock(); }

   private:
    std::shared_ptr<std::mutex> mutex_;
  };

 private:
  std::shared_ptr<std::mutex> of_this_process();

  std::shared_ptr<std::mutex> mutex_;
  int fork_generation_ = -1;
};

}  // namespace anyshape::runtime
