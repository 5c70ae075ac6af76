#include "runtime/memory/output_pool.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace anyshape::runtime {
namespace {

constexpr size_t large = size_t{256} << 10U;

// A block is told by its first byte, since fresh pages are zero.
class Outputs : public ::testing::Test {
 protected:
  Outputs() { pool->keep_at_most(100 * large); }
  void use(size_t bytes) { *pool->take(bytes) = std::byte{1}; }
  bool is_reused(size_t bytes) { return *pool->take(bytes) == std::byte{1}; }

  std::shared_ptr<OutputPool> pool = std::make_shared<OutputPool>();
};

TEST_F(Outputs, AreAlignedAtEverySize) {
  for (const size_t bytes : {size_t{0}, size_t{1}, size_t{1000}, large}) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pool->take(bytes).get()) % 64, 0U) << bytes;
  }
}

TEST_F(Outputs, ReuseABlockWhileTheyGrowALittle) {
  use(large);
  EXPECT_TRUE(is_reused(large + large / 8));
}

TEST_F(Outputs, OfAnotherSizeReplaceTheUnusedBlocks) {
  use(large);
  use(4 * large);
  EXPECT_FALSE(is_reused(large));
}

}  // namespace
}  // namespace anyshape::runtime
