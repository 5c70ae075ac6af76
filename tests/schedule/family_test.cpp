#include "schedule/family.h"

#include <gmock/gmock.h>

#include "graph/fuse/classify.h"
#include "ir_text/parse_function.h"
#include "schedule/restructure.h"
#include "tensor/text/text.h"

namespace anyshape::schedule {
namespace {

using ::testing::ElementsAre;

sym::Expr length() { return sym::symbol("n", {0, 1000}); }

bool holds_at(const Condition& condition, int64_t n) {
  return sym::evaluate(condition.margin(), {{"n", n}}) >= 0;
}

tensor::Function sum() {
  tensor::Function group = tensor::parse_function(R"(
symbol n in [0, 1000]
%0 = input "x" f32[n]
%1 = compute f32[] sum[n] %0[r0]
output "out" = %1
)");
  graph::classify_group(group);
  return group;
}

TEST(Condition, IncludesItsBoundsAndNegatesExactly) {
  const Condition between = Condition::at_least(length(), 3) && Condition::at_most(length(), 5);
  for (int64_t n = 0; n < 9; ++n) {
    EXPECT_EQ(holds_at(between, n), n >= 3 && n <= 5) << n;
    EXPECT_EQ(holds_at(!between, n), n < 3 || n > 5) << n;
  }
  EXPECT_FALSE(between.is_always() || between.is_never());
  EXPECT_TRUE(Condition::at_most(length(), 1000).is_always());
  EXPECT_TRUE((between && Condition::never()).is_never());
}

struct Choice {
  Condition condition;
  bool is_split = false;
};

std::vector<Choice> candidates(const tensor::Function& /*group*/,
                               const target::Target& /*target*/) {
  return {{Condition::at_least(length(), 2000), true},
          {Condition::at_most(length(), 10)},
          {Condition::at_most(length(), 100), true},
          {}};
}

Scheduled apply(tensor::Function group, const Choice& choice, const target::Target& /*target*/) {
  if (!choice.is_split) return {"whole", Schedule(std::move(group))};
  split_reduction(group, 1, 4, false);
  return in_sequence(group, cut_after_partial(group), [](tensor::Function piece, bool /*is_last*/) {
    return Scheduled("piece", Schedule(std::move(piece)));
  });
}

TEST(Candidates, RunWhereNoEarlierOneDoesAndAreLeftOutIfThatIsNowhere) {
  const Scheduled scheduled = apply_candidates(Family<Choice>{candidates, apply}, sum(), {});
  EXPECT_EQ(scheduled.family, "whole");
  ASSERT_EQ(scheduled.parts.size(), 4);
  const auto running_at = [&](int64_t n) {
    std::vector<std::vector<int>> memories;
    for (const Part& part : scheduled.parts) {
      if (holds_at(part.condition, n)) memories.push_back(part.memories);
    }
    return memories;
  };
  EXPECT_THAT(running_at(10), ElementsAre(ElementsAre(0, 1)));
  EXPECT_THAT(running_at(11), ElementsAre(ElementsAre(0, 2), ElementsAre(2, 1)));
  EXPECT_THAT(running_at(101), ElementsAre(ElementsAre(0, 1)));
  ASSERT_EQ(scheduled.scratch.size(), 1);
  EXPECT_EQ(scheduled.scratch[0].bytes, 16);
  EXPECT_TRUE(holds_at(scheduled.scratch[0].condition, 100));
  EXPECT_FALSE(holds_at(scheduled.scratch[0].condition, 101));
}

}  // namespace
}  // namespace anyshape::schedule
