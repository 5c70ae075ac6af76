// The checking interpreter can fail: each test takes from a sound kernel something that it needs.

#include <gtest/gtest.h>

#include "gpu_nests.h"
#include "support/oracle.h"

namespace anyshape::testing {
namespace {

using kernel::Statement;
using kernel::StatementKind;

using Choice = std::function<bool(const Statement&)>;

bool is_barrier(const Statement& statement) { return statement.kind == StatementKind::barrier; }

void remove(Statement& statement) { statement = kernel::branch(0, {}); }

class Damaged {
 public:
  Damaged(tensor::Function function,
          const std::function<schedule::Schedule(const tensor::Function&)>& scheduler)
      : function_(std::move(function)), planned_(plan_on_gpu(function_, scheduler)) {
    Random random(0);
    input_sets_ = {random_inputs(function_, {{"m", 6}, {"n", 7}, {"k", 11}}, random)};
    EXPECT_EQ(difference_on_gpu(planned_, function_, input_sets_), "");
  }

  /// What is reported once `damage` is done to the statement that is chosen after `skipped` others.
  std::string report(const Choice& is_chosen, int skipped,
                     const std::function<void(Statement&)>& damage) const {
    compiler::PlannedProgram damaged = planned_;
    kernel::visit(damaged.kernels[0].body, [&](Statement& statement) {
      if (is_chosen(statement) && skipped-- == 0) damage(statement);
    });
    const std::string found =
        difference_on_gpu(damaged, function_, input_sets_, {.on_vulkan = false});
    const size_t start = found.find("workgroup ");
    return start == std::string::npos ? found : found.substr(start);
  }

 private:
  tensor::Function function_;
  compiler::PlannedProgram planned_;
  std::vector<std::vector<Array>> input_sets_;
};

TEST(Reported, AMissingBarrierBetweenAWriteAndARead) {
  EXPECT_EQ(
      Damaged(product(), tiled_product).report(is_barrier, 0, remove),
      "workgroup 0: a race: thread 1 reads t2[0], which thread 0 wrote with no barrier between");
}

TEST(Reported, AMissingBarrierBeforeTheNextIterationWrites) {
  EXPECT_EQ(
      Damaged(product(), tiled_product).report(is_barrier, 1, remove),
      "workgroup 0: a race: thread 0 writes t2[0], which thread 3 read with no barrier between");
}

TEST(Reported, AMissingBarrierBeforeStorageIsReused) {
  // Each thread keeps the row's sum, so the differences follow straight on the sum's parts.
  const auto with_private_sums = [](const tensor::Function& group) {
    schedule::Schedule schedule = row_a_workgroup(group);
    schedule.store_in(1, MemorySpace::private_);
    return schedule;
  };
  EXPECT_EQ(Damaged(normalised_rows(), with_private_sums).report(is_barrier, 1, remove),
            "workgroup 0: a race: thread 0 writes t2[0], which thread 7 read as "
            "'t1.total.partials' with no barrier between");
}

TEST(Reported, AMissingPredicateThatLeavesAStoreToOneThread) {
  const auto has_one_thread = [](const Statement& statement) {
    return statement.loop == kernel::LoopKind::thread && statement.value == 1;
  };
  EXPECT_EQ(
      Damaged(normalised_rows(), row_a_workgroup)
          .report(has_one_thread, 0, [](Statement& loop) { loop.value = 8; }),
      "workgroup 0: a race: thread 1 writes t1[0], which thread 0 wrote with no barrier between");
}

TEST(Reported, AMissingPredicateThatSendsIdleThreadsAway) {
  const auto is_branch = [](const Statement& statement) {
    return statement.kind == StatementKind::branch;
  };
  EXPECT_EQ(Damaged(column_sums(), threads_down_columns)
                .report(is_branch, 0, [](Statement& branch) { branch.value = 0; }),
            "workgroup 1: thread 3 reads in0[77], at byte 308 of a block of 308");
}

TEST(Reported, AMissingReductionStart) {
  const auto starts = [](const Statement& statement) {
    return statement.kind == StatementKind::store &&
           statement.stored->op == tensor::ScalarOp::constant;
  };
  EXPECT_EQ(
      Damaged(product(), tiled_product).report(starts, 0, remove),
      "workgroup 0: thread 0 writes out[0] from unwritten memory: thread 0 reads out.partial[0]");
  EXPECT_EQ(
      Damaged(normalised_rows(), row_a_workgroup).report(starts, 0, remove),
      "workgroup 0: thread 0 writes out[0] from unwritten memory: thread 7 reads t1.partial[0]");
}

}  // namespace
}  // namespace anyshape::testing
