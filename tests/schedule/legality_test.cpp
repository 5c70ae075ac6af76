#include <gtest/gtest.h>

#include "ir_text/parse_function.h"
#include "schedule/schedule.h"
#include "support/errors.h"
#include "tensor/text/text.h"

namespace anyshape::schedule {
namespace {

class IllegalSchedule : public ::testing::Test {
 protected:
  // The reason for which `action`, or else verifying what it leaves, fails.
  std::string refusal(const std::function<void()>& action = [] {}) const {
    constexpr std::string_view prefix = "internal error: illegal schedule: ";
    const std::string message = testing::error_of(ErrorCode::internal, [&] {
      action();
      schedule.verify();
    });
    return message.starts_with(prefix) ? message.substr(prefix.size()) : message;
  }

  Schedule schedule{tensor::parse_function(R"(
%0 = input "x" f32[n, 4, k]
%1 = compute f32[n, 4, k] exp(%0[i0, i1, i2])
%2 = compute f32[n, 4] sum[k] %1[i0, i1, r0]
%3 = compute f32[n, 4] sum[k] %1[i0, i1, r0] / %2[i0, i1]
)")};
  Loop row = Schedule::axis(3, 0);
  Loop column = Schedule::axis(3, 1);
  Loop depth = schedule.reduction_axis(3, 0);
};

TEST_F(IllegalSchedule, IsNotWhatAGroupStartsWith) { EXPECT_EQ(refusal(), "no error"); }

TEST_F(IllegalSchedule, SkipsAStageThatIsReadOutsideASelect) {
  schedule.compute_if(2, tensor::holds(tensor::output_axis(1, 4) - 1));
  EXPECT_EQ(refusal(), "t2 is read where its condition may be false");
}

TEST_F(IllegalSchedule, UsesALoopThatWasSplit) {
  schedule.split(row, 2);
  EXPECT_EQ(refusal([&] { schedule.unroll(row); }), "out.i0 is not a loop");
}

TEST_F(IllegalSchedule, SplitsByAFactorThatMayBeZeroOrPeelsByAParameter) {
  const sym::Expr n = sym::symbol("n");
  const std::string reason = "out.i0 needs a positive factor, and a constant one to peel";
  EXPECT_EQ(refusal([&] { schedule.split(row, n); }), reason);
  EXPECT_EQ(refusal([&] { schedule.split(row, schedule.parameter(n), Tail::peel); }), reason);
}

TEST_F(IllegalSchedule, SplitsOrMergesALoopThatHasItsKind) {
  schedule.unroll(column);
  EXPECT_EQ(refusal([&] { schedule.split(column, 2); }),
            "out.i1 is split after it was given its kind");
  EXPECT_EQ(refusal([&] { schedule.merge({row, column}); }),
            "out.i1 is merged after it was given its kind");
}

TEST_F(IllegalSchedule, MergesAnOutputLoopWithAReductionLoop) {
  EXPECT_EQ(refusal([&] { schedule.merge({column, depth}); }),
            "out.i1 and out.r0 are not two loops of one stage and sort");
}

TEST_F(IllegalSchedule, MakesAVectorOfThePiecesOfASplitMergedWithTheirNumber) {
  const Split halves = schedule.split(column, 3);
  const Loop merged = schedule.merge({halves.inner, halves.outer});
  schedule.reorder({depth, merged});
  schedule.vectorize(merged);
  EXPECT_EQ(refusal(), "out.m5 merges a loop whose length an unrolled or vector loop decides");
}

TEST_F(IllegalSchedule, NamesALoopTwiceInAnOrder) {
  EXPECT_EQ(refusal([&] { schedule.reorder({row, row}); }),
            "out.i0 is of another stage, or is named twice");
}

TEST_F(IllegalSchedule, PutsThePieceOfASplitOutsideTheLoopOverPieces) {
  const Split rows = schedule.split(row, 2);
  schedule.reorder({rows.inner, rows.outer});
  EXPECT_EQ(refusal(), "out.i0i is not inside the loops that decide its length");
}

TEST_F(IllegalSchedule, InterleavesThePiecesOfASumUnlessTheyAreEqual) {
  for (const int piece : {4, 5}) {
    schedule = Schedule(tensor::parse_function(R"(
%0 = input "x" f32[n, 12]
%1 = compute f32[n] sum[12] %0[i0, r0]
)"));
    const Split pieces = schedule.split(schedule.reduction_axis(1, 0), piece);
    schedule.reorder({pieces.inner, pieces.outer});
    EXPECT_EQ(refusal(),
              piece == 4 ? "no error" : "out.r0i is not inside the loops that decide its length");
  }
}

TEST_F(IllegalSchedule, SharesAReductionBetweenTasks) {
  schedule.reorder({depth, row});
  schedule.bind_tasks(depth);
  schedule.compute_at(1, depth);
  schedule.compute_at(2, depth);
  EXPECT_EQ(refusal(), "out.r0 is bound to tasks, but is not the result's outermost output loop");
}

TEST_F(IllegalSchedule, HasAStageOutsideItsTasks) {
  schedule.bind_tasks(row);
  EXPECT_EQ(refusal(), "t1 is computed outside the tasks");
}

TEST_F(IllegalSchedule, HasALoopInsideAVector) {
  schedule.vectorize(column);
  EXPECT_EQ(refusal(), "out.i1 is a vector, but is not innermost");
}

TEST_F(IllegalSchedule, HasASerialLoopInsideAnUnrolledOne) {
  schedule.unroll(column);
  EXPECT_EQ(refusal(), "out.r0 is inside an unrolled loop");
}

TEST_F(IllegalSchedule, ComputesAStageInsideItsProducer) {
  EXPECT_EQ(refusal([&] { schedule.compute_at(2, Schedule::axis(1, 0)); }),
            "t2 is not computed before the stage of t1.i0");
}

TEST_F(IllegalSchedule, ComputesAStageWhereOnlyOneOfItsReadersSeesIt) {
  schedule.compute_at(1, Schedule::axis(2, 0));
  EXPECT_EQ(refusal(), "out reads t1 outside t2.i0, where that is computed");
}

TEST_F(IllegalSchedule, ComputesAStageInsideAnUnrolledLoop) {
  schedule.reorder({depth, column});
  schedule.unroll(column);
  schedule.compute_at(2, column);
  EXPECT_EQ(refusal(), "out.i1 holds a stage, but is unrolled, a vector or no loop");
}

TEST_F(IllegalSchedule, AccumulatesFromAnOutputLoop) {
  schedule.rfactor(column);
  EXPECT_EQ(refusal(), "out.i1 starts accumulators, but is no reduction loop");
}

TEST_F(IllegalSchedule, IndexesAccumulatorsWithASerialLoop) {
  schedule.reorder({depth, column});
  schedule.rfactor(depth);
  EXPECT_EQ(refusal(), "out.i1 indexes accumulators, but is neither unrolled nor a vector");
}

TEST_F(IllegalSchedule, KeepsPartialResultsAlongASerialLoop) {
  const Split halves = schedule.split(depth, 4);
  schedule.rfactor(halves.outer, {halves.inner});
  EXPECT_EQ(refusal(),
            "out.r0i is partial, but is no unrolled or vector reduction loop of the accumulators");
}

}  // namespace
}  // namespace anyshape::schedule
