#include "guard_pages/device.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

namespace anyshape::runtime::cpu {
namespace {

struct Arguments {
  const int32_t* from;
  int32_t* to;
  int64_t read = 0;
  int64_t written = 0;
  int64_t in_scratch = 0;
};

void add(const void* block, int64_t /*task*/, void* scratch, module::TaskState* /*state*/) {
  const auto& [from, to, read, written, in_scratch] = *static_cast<const Arguments*>(block);
  volatile int32_t& kept = static_cast<int32_t*>(scratch)[in_scratch];
  kept = from[read];
  to[written] += kept;
}

// The kernel may read the numbers 1 and 2, and write 3 and 4 unless told otherwise.
std::array<int32_t, 6> after(int read, int written, int in_scratch, bool may_write = true) {
  std::array<int32_t, 6> memory{0, 1, 2, 3, 4, 5};
  const Arguments arguments{&memory[1], &memory[3], read, written, in_scratch};
  const std::array accesses{Access{host_address(&memory[1]), host_address(&memory[3])},
                            Access{host_address(&memory[3]), host_address(&memory[5]), may_write}};
  const auto code = anyshape::testing::load_guarded({.kernels = {add}});
  const auto queue = code->make_queue();
  const RunOptions options;
  queue->begin(options);
  queue->launch({.arguments = std::as_bytes(std::span(&arguments, 1)),
                 .accesses = accesses,
                 .work = {.tasks = 1, .scratch_bytes = 64}});
  queue->finish();
  return memory;
}

TEST(GuardPages, AKernelThatKeepsToItsMemoryTakesEffectOnce) {
  EXPECT_THAT(after(1, 0, 15), ::testing::ElementsAre(0, 1, 2, 5, 4, 5));
}

TEST(GuardPages, AKernelThatStraysByOneElementDies) {
  EXPECT_DEATH(after(-1, 0, 0), "");
  EXPECT_DEATH(after(2, 0, 0), "");
  EXPECT_DEATH(after(0, -1, 0), "");
  EXPECT_DEATH(after(0, 2, 0), "");
  EXPECT_DEATH(after(0, 0, -1), "");
  EXPECT_DEATH(after(0, 0, 16), "");
  EXPECT_DEATH(after(0, 0, 0, false), "");
}

}  // namespace
}  // namespace anyshape::runtime::cpu
