#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

namespace anyshape::os {

/// How many threads can run at once, by this process's affinity and its control group's quota.
int available_cpus();

/// Whether this is the thread that the process began with.
bool is_main_thread();

/// Starts a thread that is never joined and takes no signals. False if the system refuses.
bool start_daemon(std::function<void()> body);

/// Calls `body` for each of 0 … `count` − 1, on a few short-lived threads and the caller's. It is
/// for work that memory's speed bounds, such as hashing and copying. `body` must not throw.
void spread(size_t count, const std::function<void(size_t)>& body);

/// Sleeps if `word` holds `expected`, for at most `nanoseconds` unless that is 0. May return early.
void sleep_on(std::atomic<uint32_t>& word, uint32_t expected, int64_t nanoseconds = 0);
/// Wakes all who sleep on `word`.
void wake(std::atomic<uint32_t>& word);
void yield();

/// One iteration of a spinning wait.
inline void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// A steady clock.
int64_t now_nanoseconds();

/// For short critical sections. A fork waits for it, so a child never finds it locked.
std::mutex& fork_safe_mutex();
/// Counts the forks between the first process and this one. Threads do not survive a fork.
int fork_generation();

/// A fork by another thread waits while one of these lives. It is for code, such as LLVM, that
/// takes locks of its own, which a forked child would find held for ever. They may nest. A thread
/// that holds one must not wait for a thread that has yet to make one, which could deadlock with a
/// pending fork.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

/// Lifts this thread's ForkDelays while it lives.
class ForkWindow {
 public:
  ForkWindow();
  ForkWindow(const ForkWindow&) = delete;
  ForkWindow& operator=(const ForkWindow&) = delete;
  ~ForkWindow();

 private:
  int lifted_;
};

}  // namespace anyshape::os
