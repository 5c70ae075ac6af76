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
#include <fstream>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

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
    for (std::string group = line.substr(second + 1);; group.resize(group.rfind('/'))) {
      if (controllers == ",,") {
        std::ifstream both("/sys/fs/cgroup" + group + "/cpu.max");
        cpus = std::min(cpus, cpus_of_quota(both, both));
      } else if (controllers.find(",cpu,") != std::string::npos) {
        std::ifstream quota("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us");
        std::ifstream period("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us");
        cpus = std::min(cpus, cpus_of_quota(quota, period));
      }
      if (group.find('/') == std::string::npos) break;
    }
  }
  return cpus;
}

int affinity_cpus() {
  std::array<cpu_set_t, 8> sets{};
  if (sched_getaffinity(0, sizeof sets, sets.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof sets, sets.data());
}

struct ForkState {
  std::mutex mutex;
  std::atomic<int> generation = 0;
};

ForkState& fork_state() {
  static ForkState state;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { state.mutex.lock(); }, [] { state.mutex.unlock(); },
                     [] {
                       ++state.generation;
                       state.mutex.unlock();
                     });
  return state;
}

}  // namespace

int available_cpus() {
  static const int quota = quota_cpus();
  return std::max(1, std::min(affinity_cpus(), quota));
}

bool start_daemon(std::function<void()> body) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  bool started = true;
  try {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), "anyshape");
    thread.detach();
  } catch (const std::exception&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

void spread(size_t count, const std::function<void(size_t)>& body) {
  constexpr int enough_to_fill_the_bus = 4;
  const size_t threads =
      std::min<size_t>(count, std::min(available_cpus(), enough_to_fill_the_bus));
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t item = next++; item < count; item = next++) body(item);
  };
  std::vector<std::jthread> others;
  try {
    while (others.size() + 1 < threads) others.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  work();
}

void sleep_on(std::atomic<uint32_t>& word, uint32_t expected) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, nullptr, nullptr, 0);
}

void wake(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

void yield() { sched_yield(); }

int64_t now_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

std::mutex& fork_safe_mutex() { return fork_state().mutex; }

int fork_generation() { return fork_state().generation; }

}  // namespace anyshape::os
