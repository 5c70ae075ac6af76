#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

namespace anyshape::os {

/// How many threads can run at once, by this process's affinity and its control group's quota.
int available_cpus();

/// Starts a thread that is never joined and takes no signals. False if the system refuses.
bool start_daemon(std::function<void()> body);

/// Calls `body` for each of 0 … `count` − 1, on a few short-lived threads and the caller's. It is
/// for work that memory's speed bounds, such as hashing and copying. `body` must not throw.
void spread(size_t count, const std::function<void(size_t)>& body);

/// Sleeps if `word` holds `expected`. May return early.
void sleep_on(std::atomic<uint32_t>& word, uint32_t expected);
void wake(std::atomic<uint32_t>& word);
void yield();

/// One turn of a spinning wait.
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

}  // namespace anyshape::os
