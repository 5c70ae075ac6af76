#include "base/os/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <utility>

#include "base/os/stack.h"

namespace anyshape::os {
namespace {

// `quota` and `period` are the same file in version 2 of control groups.
int cpus_of_quota(std::istream& quota, std::istream& period) {
  int64_t allowed = 0;
  int64_t each = 0;
  if (!(quota >> allowed) || !(period >> each) || allowed <= 0 || each <= 0) return INT_MAX;
  return static_cast<int>(std::clamp<int64_t>((allowed + each / 2) / each, 1, INT_MAX));
}

// The tightest quota of this process's control groups and their ancestors.
int quota_cpus() {
  int cpus = INT_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    namespace fs = std::filesystem;
    fs::path group = fs::path(line.substr(second + 1)).relative_path();
    for (;; group = group.parent_path()) {
      if (controllers == ",,") {
        std::ifstream both("/sys/fs/cgroup" / group / "cpu.max");
        cpus = std::min(cpus, cpus_of_quota(both, both));
      } else if (controllers.find(",cpu,") != std::string::npos) {
        std::ifstream quota("/sys/fs/cgroup/cpu" / group / "cpu.cfs_quota_us");
        std::ifstream period("/sys/fs/cgroup/cpu" / group / "cpu.cfs_period_us");
        cpus = std::min(cpus, cpus_of_quota(quota, period));
      }
      if (group.empty()) break;
    }
  }
  return cpus;
}

int affinity_cpus() {
  std::array<cpu_set_t, 8> sets{};
  if (sched_getaffinity(0, sizeof sets, sets.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof sets, sets.data());
}

// These are initialised at compile time, since a fork could interrupt initialisation on first use.
constinit std::mutex short_sections;
constinit std::atomic<int> generation = 0;
// Each thread that delays forks holds it for reading. A fork that waits keeps new readers out.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
thread_local int fork_delays = 0;

// A driver may fork as it starts, under its own thread's delay.
void before_fork() {
  if (fork_delays > 0) pthread_rwlock_unlock(&fork_gate);
  pthread_rwlock_wrlock(&fork_gate);
  short_sections.lock();
}

void after_fork_in_parent() {
  short_sections.unlock();
  pthread_rwlock_unlock(&fork_gate);
  if (fork_delays > 0) pthread_rwlock_rdlock(&fork_gate);
}

void after_fork_in_child() {
  ++generation;
  short_sections.unlock();
  // The lock is made anew, since it counts waiting threads that do not exist in the child.
  fork_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  if (fork_delays > 0) pthread_rwlock_rdlock(&fork_gate);
}

[[maybe_unused]] const int registered =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

int available_cpus() {
  static std::atomic<int> quota = 0;
  if (quota == 0) quota = quota_cpus();
  return std::max(1, std::min(affinity_cpus(), quota.load()));
}

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

bool start_daemon(std::function<void()> body) {
  using Body = std::function<void()>;
  auto owned = std::make_unique<Body>(std::move(body));
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, full_stack_bytes);
  const auto work = [](void* given) -> void* {
    (*std::unique_ptr<Body>(static_cast<Body*>(given)))();
    return nullptr;
  };
  pthread_t thread{};
  Body* given = owned.release();
  const bool started = pthread_create(&thread, &attributes, work, given) == 0;
  if (started) {
    pthread_setname_np(thread, "anyshape");
    pthread_detach(thread);
  } else {
    owned.reset(given);
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

void sleep_on(std::atomic<uint32_t>& word, uint32_t expected, int64_t nanoseconds) {
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, nanoseconds == 0 ? nullptr : &limit,
          nullptr, 0);
}

void wake(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void yield() { sched_yield(); }

int64_t now_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

std::mutex& fork_safe_mutex() { return short_sections; }

int fork_generation() { return generation; }

ForkDelay::ForkDelay() {
  if (fork_delays++ == 0) pthread_rwlock_rdlock(&fork_gate);
}

ForkDelay::~ForkDelay() {
  if (--fork_delays == 0) pthread_rwlock_unlock(&fork_gate);
}

ForkWindow::ForkWindow() : lifted_(std::exchange(fork_delays, 0)) {
  if (lifted_ > 0) pthread_rwlock_unlock(&fork_gate);
}

ForkWindow::~ForkWindow() {
  fork_delays = lifted_;
  if (lifted_ > 0) pthread_rwlock_rdlock(&fork_gate);
}

}  // namespace anyshape::os
