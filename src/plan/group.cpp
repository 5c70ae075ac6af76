#include "plan/group.h"

#include <set>
#include <utility>

#include "graph/analysis/access.h"
#include "graph/analysis/moves.h"
#include "tensor/groups.h"
#include "tensor/tile.h"

namespace anyshape::plan {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

// What reports show, and what the thread pool goes by.
struct Work {
  bool is_copy = true;
  sym::Expr operations;
  sym::Expr bytes_read;
  sym::Expr bytes_written;
};

int count_arithmetic(const Op& op) {
  int count = op.reducer == tensor::Reducer::none ? 0 : 1;
  int choices = 1;
  tensor::visit(op.body, [&](const tensor::Scalar& node) {
    if (node->op == tensor::ScalarOp::choose) choices = static_cast<int>(node->operands.size());
    if (node->op == tensor::ScalarOp::tile) {
      // Its multiplications, and the additions between them.
      count += 2 * tensor::applications_of(*node) * tensor::tile_operation_of(*node).k - 1;
    } else if (node->op > tensor::ScalarOp::bitcast && node->op < tensor::ScalarOp::choose) {
      ++count;
    }
  });
  return (count + choices - 1) / choices;
}

Work ordered_work(const Function& group, const Op& op) {
  constexpr int comparisons_per_key = 16;  // Nominal: a size has no logarithm.
  const Op& walked = group[op.operands.back()];
  const sym::Expr elements = sym::product(walked.shape);
  if (op.kind == OpKind::scatter) {
    return {false, elements, bytes_of(walked) + bytes_of(group[op.operands[1]]), bytes_of(walked)};
  }
  return {false, elements * (op.kind == OpKind::sort ? comparisons_per_key : 1), bytes_of(walked),
          bytes_of(op)};
}

Work work_of(const Function& group) {
  const Op& result = group.ops.back();
  if (result.kind != OpKind::compute) return ordered_work(group, result);
  Work work;
  for (const Value stored : tensor::results_of(group))
    work.bytes_written += bytes_of(group[stored]);
  for (Value stage = group.size(); stage-- > 0;) {
    const Op& op = group[stage];
    // Few tiles of a Winograd convolution take the direct sums.
    if (op.kind != OpKind::compute || op.role == tensor::Role::direct_sums) continue;
    const sym::Expr iterations = sym::product(op.shape) * sym::product(op.reduction);
    work.operations += iterations * count_arithmetic(op);
    work.is_copy = work.is_copy && graph::only_moves_data(op) && op.vector_axis < 0;
    for (const Value operand : op.operands) {
      if (group[operand].kind != OpKind::input) continue;
      const sym::Expr reads = iterations * std::ssize(graph::loads_of(op, operand));
      work.bytes_read +=
          sym::min(sym::product(group[operand].shape), reads) * size_of(group[operand].type);
    }
  }
  return work;
}

// The first launch that runs reports the arithmetic and the reading, and the last the writing.
void share_work(const Work& work, const lower::Recipe& recipe, LoweredGroup& lowered) {
  Work left = work;
  const auto take = [](sym::Expr& amount, const sym::Expr& condition) {
    return sym::select(condition, std::exchange(amount, sym::select(condition, 0, amount)), 0);
  };
  for (size_t first = 0, last = recipe.launches.size(); last-- > 0; ++first) {
    module::Dispatch& dispatch = lowered.launches[first].dispatch;
    dispatch.is_copy = work.is_copy;
    dispatch.operations = take(left.operations, recipe.launches[first].condition);
    dispatch.bytes_read = take(left.bytes_read, recipe.launches[first].condition);
    lowered.launches[last].dispatch.bytes_written =
        take(left.bytes_written, recipe.launches[last].condition);
  }
}

// A launch is taken to read, or to write, the whole of each scratch block that it is given.
void add_scratch_traffic(const lower::Recipe& recipe, int first_block, LoweredGroup& lowered) {
  for (size_t i = 0; i < lowered.launches.size(); ++i) {
    auto& [dispatch, operands] = lowered.launches[i];
    std::set<std::pair<int, bool>> counted;
    for (const lower::Operand& operand : operands) {
      if (operand.memory < first_block) continue;
      if (!counted.emplace(operand.memory, operand.is_written).second) continue;
      (operand.is_written ? dispatch.bytes_written : dispatch.bytes_read) += sym::select(
          recipe.launches[i].condition, recipe.scratch_bytes.at(operand.memory - first_block), 0);
    }
  }
}

}  // namespace

sym::Expr bytes_of(const Op& op) { return sym::product(op.shape) * size_of(op.type); }

GroupKernels generate_kernels(const Function& group, const Scheduler& scheduler) {
  GroupKernels result{scheduler(group)};
  for (lower::Launch& launch : result.recipe.launches) {
    result.kernels.push_back(lower::finish(std::move(launch.kernel), launch.parameters));
  }
  return result;
}

LoweredGroup lower_group(const Function& group, GroupKernels kernels, Resources& resources) {
  lower::Recipe& recipe = kernels.recipe;
  LoweredGroup result{.scratch_bytes = recipe.scratch_bytes};
  for (lower::Launch& launch : recipe.launches) {
    lower::Lowered& lowered = kernels.kernels[result.launches.size()];
    // With no result there is no task, so a kernel may take each axis of its result to have an
    // iteration.
    const sym::Expr tasks = sym::select(bytes_of(group.ops.back()) - 1,
                                        sym::select(launch.condition, lowered.tasks, 0), 0);
    module::Dispatch dispatch{.kernel = resources.add_kernel(std::move(lowered.kernel)),
                              .scalars = std::move(lowered.arguments.scalars),
                              .tasks = tasks,
                              .scratch_bytes = lowered.scratch_bytes,
                              .iterations = lowered.iterations,
                              .family = recipe.family};
    for (const int site : lowered.arguments.index_sites) {
      dispatch.index_origins.push_back(group.index_sites.at(site));
    }
    result.launches.push_back({std::move(dispatch), std::move(launch.operands)});
  }
  share_work(work_of(group), recipe, result);
  const size_t arguments = group.inputs().size() + tensor::results_of(group).size();
  add_scratch_traffic(recipe, static_cast<int>(arguments), result);
  return result;
}

}  // namespace anyshape::plan
