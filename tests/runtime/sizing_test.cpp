#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "runtime/exec/bytecode.h"
#include "runtime/memory/arena.h"
#include "sym/text.h"

namespace anyshape::runtime {
namespace {

int64_t between(std::mt19937& random, int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random() % (most - least + 1));
}

sym::Expr random_expr(std::mt19937& random, int depth) {
  if (depth == 0) {
    const int64_t choice = between(random, -3, 7);
    return choice < 4 ? sym::Expr(choice) : sym::symbol(choice < 6 ? "a" : "b");
  }
  sym::Expr x = random_expr(random, depth - 1);
  const sym::Expr y = random_expr(random, depth - 1);
  const int64_t choice = between(random, 1, 9);
  if (choice > 6) return choice == 7 ? x * y : x + 2 * y;
  const auto kind = static_cast<sym::AtomKind>(choice);
  std::vector<sym::Expr> operands{x, y};
  if (kind == sym::AtomKind::select) operands.push_back(random_expr(random, depth - 1));
  if (y == 0 && choice <= 2) return x;
  return sym::Expr(sym::make_atom(kind, operands));
}

int64_t on_bytecode(const sym::Expr& expr, int64_t a, int64_t b) {
  Bytecode bytecode;
  const Bytecode::Slot result = bytecode.add(expr);
  const Bytecode::Slot first = bytecode.symbol("a");
  const Bytecode::Slot second = bytecode.symbol("b");
  std::vector<int64_t> slots = bytecode.blank();
  slots[first] = a;
  slots[second] = b;
  bytecode.run(slots);
  return slots[result];
}

TEST(Bytecode, AgreesWithEvaluation) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const sym::Expr expr = random_expr(random, 3);
    const int64_t a = between(random, 0, 5);
    const int64_t b = between(random, 0, 5);
    int64_t expected = 0;
    try {
      expected = sym::evaluate(expr, {{"a", a}, {"b", b}});
    } catch (const Error&) {
      expected = Bytecode::undefined;
    }
    ASSERT_EQ(on_bytecode(expr, a, b), expected) << to_string(expr) << " at " << a << ", " << b;
  }
}

TEST(Bytecode, OverflowMattersOnlyOnTheChosenSide) {
  const sym::Expr a = sym::symbol("a");
  const sym::Expr expr = select(sym::symbol("b") - 1, a * a, 7);
  EXPECT_EQ(on_bytecode(expr, int64_t{1} << 40U, 0), 7);
  EXPECT_EQ(on_bytecode(expr, int64_t{1} << 40U, 1), Bytecode::undefined);
}

TEST(Arena, LiveBuffersNeverOverlapAndWasteLittle) {
  std::mt19937 random(2);
  int64_t total_placed = 0;
  int64_t total_live = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Lifetime> lifetimes;
    std::vector<int64_t> sizes;
    for (int birth = 0; birth < 40; ++birth) {
      const int64_t span = between(random, 0, between(random, 0, 4) == 0 ? 12 : 2);
      lifetimes.push_back({birth, birth + static_cast<int>(span)});
      sizes.push_back(between(random, 0, 4) * between(random, 1, 5000));
    }
    const ArenaPlanner planner(lifetimes);
    const auto [offsets, bytes] = planner.place(sizes);
    for (size_t a = 0; a < sizes.size(); ++a) {
      ASSERT_EQ(offsets[a] % 64, 0);
      ASSERT_LE(offsets[a] + sizes[a], bytes);
      for (size_t b = 0; b < a; ++b) {
        if (lifetimes[b].last < lifetimes[a].first || sizes[a] == 0 || sizes[b] == 0) continue;
        ASSERT_TRUE(offsets[a] + sizes[a] <= offsets[b] || offsets[b] + sizes[b] <= offsets[a]);
      }
    }
    ASSERT_GE(bytes, planner.peak_live_bytes(sizes));
    total_placed += bytes;
    total_live += planner.peak_live_bytes(sizes);
  }
  EXPECT_LT(total_placed, total_live + total_live / 20);
}

TEST(Arena, AChainTakesTwoBuffers) {
  const ArenaPlanner planner({{0, 1}, {1, 2}, {2, 3}, {3, 4}});
  EXPECT_EQ(planner.place(std::vector<int64_t>(4, 640)).bytes, 1280);
}

TEST(Arena, IsTightWhereLargestFirstIsNot) {
  // The two large ones would both lie at 0, and the two between them above.
  const ArenaPlanner planner({{0, 1}, {1, 2}, {2, 3}, {3, 4}});
  EXPECT_EQ(planner.place(std::vector<int64_t>{640, 320, 320, 640}).bytes, 960);
}

TEST(Arena, PrefersWhatWasJustFreed) {
  const ArenaPlanner planner({{0, 1}, {1, 5}, {6, 7}});
  const auto offsets = planner.place(std::vector<int64_t>(3, 64)).offsets;
  EXPECT_EQ(offsets[2], offsets[1]);
}

}  // namespace
}  // namespace anyshape::runtime
