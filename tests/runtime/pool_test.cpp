#include "runtime/devices/cpu/pool.h"

#include <gtest/gtest.h>
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <random>
#include <thread>

#include "base/os/machine.h"

namespace anyshape::runtime::cpu {
namespace {

using namespace std::chrono_literals;

// A job whose loops call `body(loop, task, scratch)`.
class Work {
 public:
  using Body = std::function<void(size_t, int64_t, void*)>;

  Work(const std::vector<int64_t>& tasks, int threads, Body body)
      : body_(std::move(body)), arguments_(tasks.size()), scratch_(size_t{64} * threads) {
    for (size_t loop = 0; loop < tasks.size(); ++loop) {
      arguments_[loop] = {&body_, loop};
      loops_.push_back({kernel, &arguments_[loop], tasks[loop], loop % 5 != 4});
    }
    job.loops = loops_;
    job.threads = threads;
    job.scratch = scratch_.data();
    job.scratch_stride = 64;
  }

  Job job;

 private:
  struct Arguments {
    const Body* body;
    size_t loop;
  };
  static ANYSHAPE_KERNEL_CALL void kernel(const void* block, int64_t task, void* scratch,
                                          module::TaskState* /*state*/) {
    const auto& arguments = *static_cast<const Arguments*>(block);
    (*arguments.body)(arguments.loop, task, scratch);
  }

  Body body_;
  std::vector<Arguments> arguments_;
  std::vector<ParallelLoop> loops_;
  std::vector<std::byte> scratch_;
};

// Whether each task of a random job runs once, after all those of the loop before.
bool runs_in_order(std::mt19937& random, int threads) {
  std::vector<int64_t> tasks(1 + random() % 12);
  std::vector<std::vector<int>> counts;
  for (int64_t& count : tasks) {
    count = static_cast<int64_t>(random() % (random() % 8 == 0 ? 3000 : 10));
    counts.emplace_back(count);
  }
  std::atomic<bool> ordered = true;
  Work work(tasks, threads, [&](size_t loop, int64_t task, void* scratch) {
    if (loop > 0 && tasks[loop - 1] > 0 && counts[loop - 1][task % tasks[loop - 1]] != 1) {
      ordered = false;
    }
    auto& own = *static_cast<volatile char*>(scratch);
    own = static_cast<char>(task);
    if (task % 7 == 3) std::this_thread::yield();
    if (own != static_cast<char>(task)) ordered = false;
    ++counts[loop][task];
  });
  run(work.job);
  for (const auto& loop : counts) {
    if (std::ranges::count(loop, 1) != std::ssize(loop)) return false;
  }
  return ordered;
}

// Whether a second thread takes part: each of two tasks waits for the other to start.
bool uses_a_worker() {
  std::atomic<int> started = 0;
  std::atomic<int> met = 0;
  Work work({2}, 2, [&](size_t, int64_t, void*) {
    ++started;
    for (int waited = 0; waited < 10'000 && started < 2; ++waited) std::this_thread::sleep_for(1ms);
    if (started == 2) ++met;
  });
  run(work.job);
  return met == 2;
}

TEST(Pool, RunsEachTaskOnceAndLoopsInOrder) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 300; ++trial) ASSERT_TRUE(runs_in_order(random, 1 + trial % 9));
}

TEST(Pool, ServesCallersAtOnce) {
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([caller] {
      std::mt19937 random(caller);
      for (int trial = 0; trial < 50; ++trial) EXPECT_TRUE(runs_in_order(random, 3));
    });
  }
}

TEST(Pool, StealsFromAThreadThatIsHeldUp) {
  std::atomic<int> finished = 0;
  Work work({64}, 2, [&](size_t, int64_t task, void*) {
    for (int waited = 0; task == 0 && waited < 10'000 && finished < 63; ++waited) {
      std::this_thread::sleep_for(1ms);
    }
    if (task == 0) {
      EXPECT_EQ(finished, 63);
    }
    ++finished;
  });
  run(work.job);
}

TEST(Pool, RunsASingleTaskOnTheCaller) {
  const std::thread::id caller = std::this_thread::get_id();
  Work work({100, 1, 100, 1}, 4, [&](size_t loop, int64_t, void*) {
    EXPECT_TRUE(loop % 2 == 0 || std::this_thread::get_id() == caller);
  });
  run(work.job);
}

TEST(Pool, SleepsBetweenJobsAndWakesAgain) {
  ASSERT_TRUE(uses_a_worker());
  std::this_thread::sleep_for(20ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(100ms);
  // On Windows, `clock` counts the time that passes.
  EXPECT_TRUE(os::system_name == "windows" || std::clock() - before < CLOCKS_PER_SEC / 100);
  EXPECT_TRUE(uses_a_worker());
}

TEST(Pool, AJobThatFindsItBusyUsesOnlyItsOwnThread) {
  std::atomic<int> ran = 0;
  Work outer({2}, 2, [&](size_t, int64_t, void*) {
    const std::thread::id caller = std::this_thread::get_id();
    Work inner({50}, 4, [&](size_t, int64_t, void*) {
      std::this_thread::sleep_for(100us);
      if (std::this_thread::get_id() == caller) ++ran;
    });
    run(inner.job);
  });
  run(outer.job);
  EXPECT_EQ(ran, 100);
}

TEST(Pool, StopsWithinALoopWhenCancelledAndStartsNoOther) {
  for (const int threads : {1, 2}) {
    std::atomic<bool> cancel = false;
    std::array<std::atomic<int>, 3> ran{};
    Work work({8, 100'000, 8}, threads, [&](size_t loop, int64_t, void*) {
      ++ran.at(loop);
      if (loop == 1) cancel = true;
    });
    work.job.cancel = &cancel;
    run(work.job);
    EXPECT_TRUE(work.job.cancelled);
    EXPECT_EQ(ran[0], 8);
    EXPECT_LT(ran[1], 1000);
    EXPECT_EQ(ran[2], 0);
  }
}

TEST(Pool, TheCallerAsksItsWatcherWhileItWaitsForAWorker) {
  struct : Watcher {
    std::atomic<bool> stop = false;
    bool wants_to_stop() override { return stop; }
  } watcher;
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> worker_started = false;
  const auto wait_for = [](const std::atomic<bool>& flag) {
    for (int waited = 0; waited < 10'000 && !flag; ++waited) std::this_thread::sleep_for(1ms);
  };
  Work work({2}, 2, [&](size_t, int64_t, void*) {
    if (std::this_thread::get_id() == caller) {
      wait_for(worker_started);
      watcher.stop = true;
    } else {
      worker_started = true;
      wait_for(work.job.cancelled);
    }
  });
  work.job.watcher = &watcher;
  run(work.job);
  EXPECT_TRUE(work.job.cancelled);
}

#ifndef _WIN32
TEST(Pool, HasWorkersAgainAfterAFork) {
  ASSERT_TRUE(uses_a_worker());
  const pid_t child = fork();
  if (child == 0) _exit(uses_a_worker() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace anyshape::runtime::cpu
