#include "runtime/memory/memory_limit.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/os/threads.h"
#include "runtime/exec/cancel.h"

namespace anyshape::runtime {

// Memory is freed while this is held, so that no freeing is still in progress when `release`
// returns.
class MemoryLimit::Lock {
 public:
  explicit Lock(MemoryLimit& limit) : lock_(limit.mutex_) {
    // The runs of other threads do not go on in a forked child.
    if (std::exchange(limit.fork_generation_, os::fork_generation()) == os::fork_generation())
      return;
    limit.granted_ = 0;
    limit.waiting_.clear();
  }

 private:
  os::ForkDelay fork_delay_;
  std::lock_guard<std::mutex> lock_;
};

void MemoryLimit::release(const void* owner) {
  const Lock lock(*this);
  std::erase_if(kept_, [&](const Kept& kept) { return kept.owner == owner; });
}

bool MemoryLimit::try_grant(uint64_t bytes) {
  if (bytes > bytes_ - granted_) return false;
  granted_ += bytes;
  uint64_t room = bytes_ - granted_;
  auto oldest_left = kept_.end();
  for (; oldest_left != kept_.begin() && oldest_left[-1].bytes <= room; --oldest_left) {
    room -= oldest_left[-1].bytes;
  }
  kept_.erase(kept_.begin(), oldest_left);
  return true;
}

void MemoryLimit::take_back(uint64_t bytes) {
  granted_ -= bytes;
  if (waiting_.empty()) return;
  ++changes_;
  os::wake(changes_);
}

Budget::Budget(MemoryLimit& limit) : limit_(limit), fork_generation_(os::fork_generation()) {}

Budget::~Budget() {
  if (granted_ == 0) return;
  const MemoryLimit::Lock lock(limit_);
  give_back();
}

void Budget::give_back() {
  const uint64_t bytes = std::exchange(granted_, 0);
  // A signal handler may have forked in the middle of this run, and a fork resets the grants.
  limit_.take_back(fork_generation_ == os::fork_generation() ? bytes : 0);
  fork_generation_ = os::fork_generation();
}

bool Budget::try_raise_to(uint64_t bytes) {
  if (bytes <= granted_) return true;
  if (!limit_.try_grant(bytes - granted_)) return false;
  granted_ = bytes;
  return true;
}

void Budget::charge(uint64_t bytes) {
  if (bytes > left()) {
    fail(ErrorCode::out_of_memory, "the run needs {} bytes, but the memory limit is {}",
         needed_ + bytes, limit_.bytes_);
  }
  needed_ += bytes;
}

std::shared_ptr<void> Budget::take_kept(const void* owner) {
  const MemoryLimit::Lock lock(limit_);
  auto& all = limit_.kept_;
  const auto found =
      std::find_if(all.rbegin(), all.rend(), [&](const auto& kept) { return kept.owner == owner; });
  if (found == all.rend()) return nullptr;
  std::shared_ptr<void> memory = std::move(found->memory);
  granted_ += found->bytes;
  limit_.granted_ += found->bytes;
  all.erase(std::next(found).base());
  return memory;
}

bool Budget::try_start(uint64_t held, uint64_t wanted) {
  held_ = held;
  if (!is_limited()) return true;
  const MemoryLimit::Lock lock(limit_);
  return limit_.waiting_.empty() && try_raise_to(std::max(held, wanted));
}

void Budget::wait_to_start(uint64_t held, uint64_t wanted, const RunOptions& options) {
  // Cancellation does not wake a waiting run, so it polls this often.
  constexpr int64_t nap_nanoseconds = 10'000'000;
  held_ = held;
  auto& waiting = limit_.waiting_;
  const auto leave = [&] {
    std::erase(waiting, this);
    limit_.take_back(0);
  };
  for (;;) {
    uint32_t seen = 0;
    {
      const MemoryLimit::Lock lock(limit_);
      if (std::ranges::count(waiting, this) == 0) {
        give_back();
        waiting.push_back(this);
      }
      if (waiting.front() == this && try_raise_to(std::max(held, wanted))) return leave();
      seen = limit_.changes_;
    }
    os::sleep_on(limit_.changes_, seen, nap_nanoseconds);
    try {
      stop_if_cancelled(options);
    } catch (...) {
      const MemoryLimit::Lock lock(limit_);
      leave();
      throw;
    }
  }
}

void Budget::hold(uint64_t bytes) {
  held_ += bytes;
  // A run that has the whole limit may exceed it by its spare capacity.
  const uint64_t wanted = std::min(held_, limit_.bytes_);
  if (!is_limited() || wanted <= granted_) return;
  const MemoryLimit::Lock lock(limit_);
  if (!try_raise_to(wanted)) throw Crowded();
}

void Budget::keep(const void* owner, std::shared_ptr<void> memory, uint64_t bytes) {
  if (!is_limited()) bytes = 0;
  if (bytes > granted_) memory.reset();
  const MemoryLimit::Lock lock(limit_);
  if (memory != nullptr) limit_.kept_.push_back({owner, std::move(memory), bytes});
  give_back();
}

}  // namespace anyshape::runtime
