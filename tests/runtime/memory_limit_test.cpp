#include "runtime/memory/memory_limit.h"

#include <gtest/gtest.h>

#include <future>
#include <optional>

#include "base/failure_of.h"

namespace anyshape::runtime {
namespace {

class MemoryLimitTest : public testing::Test {
 protected:
  // A finished run.
  std::weak_ptr<void> keep(const void* owner, uint64_t bytes) {
    const auto memory = std::make_shared<int>();
    Budget budget(limit);
    EXPECT_TRUE(budget.try_start(bytes, 0));
    budget.keep(owner, memory, bytes);
    return memory;
  }

  bool would_start(uint64_t bytes) { return Budget(limit).try_start(bytes, 0); }

  MemoryLimit limit{100};
  int first = 0;
  int second = 0;
};

TEST_F(MemoryLimitTest, WhatIsKeptCountsAndGoesOldestFirst) {
  const auto older = keep(&first, 40);
  const auto newer = keep(&second, 40);
  EXPECT_TRUE(would_start(20));
  EXPECT_FALSE(older.expired());
  EXPECT_TRUE(would_start(21));
  EXPECT_TRUE(older.expired());

  Budget next(limit);
  EXPECT_EQ(next.take_kept(&first), nullptr);
  EXPECT_NE(next.take_kept(&second), nullptr);
  EXPECT_FALSE(would_start(61));
}

TEST_F(MemoryLimitTest, ARunUnderWayIsCrowdedOutButNeverRefusedForOthers) {
  Budget other(limit);
  Budget run(limit);
  EXPECT_TRUE(other.try_start(60, 0) && run.try_start(30, 0));
  run.charge(100);
  run.hold(10);
  EXPECT_THROW(run.hold(1), Crowded);
  EXPECT_EQ(failure_of([&] { run.charge(1); }),
            "out_of_memory: the run needs 101 bytes, but the memory limit is 100");
}

TEST_F(MemoryLimitTest, SmallRunsDoNotOvertakeALargeOneThatWaits) {
  std::optional<Budget> running(std::in_place, limit);
  EXPECT_TRUE(running->try_start(50, 0));
  auto large = std::async(std::launch::async, [&] { Budget(limit).wait_to_start(90, 0, {}); });
  while (would_start(1)) std::this_thread::yield();
  EXPECT_EQ(large.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  running.reset();
  large.get();
  EXPECT_TRUE(would_start(100));
}

TEST_F(MemoryLimitTest, ACancelledRunLeavesTheQueue) {
  Budget running(limit);
  EXPECT_TRUE(running.try_start(50, 0));
  const std::atomic<bool> cancel = true;
  EXPECT_EQ(failure_of([&] { Budget(limit).wait_to_start(90, 0, {.cancel = &cancel}); }),
            "cancelled: the run was cancelled");
  EXPECT_TRUE(would_start(50));
}

}  // namespace
}  // namespace anyshape::runtime
