#include "kernel/peeling.h"

#include "sym/prove.h"
#include "target/tuning/gpu_matrices.h"

namespace anyshape::kernel {
namespace {

using tensor::Scalar;
using tensor::ScalarOp;

bool fails_only_at_end(const Scalar& test, const Statement& loop) {
  if (test->op != ScalarOp::less_equal || test->operands[1]->op != ScalarOp::index) return false;
  const sym::Expr& margin = test->operands[1]->indices[0];
  const std::string& name = loop.variable.name();
  const auto stride = sym::stride_of(margin, name);
  return tensor::same(test, tensor::holds(margin)) && stride && stride->range().max < 0 &&
         sym::proves_nonnegative(sym::substitute(margin, {{name, loop.value - 2}}));
}

}  // namespace

Block peel_last_iteration(Statement loop) {
  if (loop.value.range().max < tuning::least_peeled_iterations) return {std::move(loop)};
  Block last = loop.body;
  bool gains = false;
  visit(loop.body, [&](Statement& statement) {
    if (statement.kind != StatementKind::store) return;
    statement.stored = tensor::rewrite(statement.stored, [&](tensor::ScalarNode node) {
      const bool is_decided =
          node.op == ScalarOp::select && fails_only_at_end(node.operands[0], loop);
      gains = gains || is_decided;
      return is_decided ? node.operands[1] : tensor::make(std::move(node));
    });
  });
  if (!gains) return {std::move(loop)};
  loop.value = loop.value - 1;
  map_indices(last, [&](const sym::Expr& index) {
    return sym::substitute(index, {{loop.variable.name(), loop.value}});
  });
  std::erase_if(last, [](const Statement& statement) {
    return statement.kind == StatementKind::branch && statement.otherwise.empty() &&
           sym::holds(statement.value) == sym::Answer::no;
  });
  return {std::move(loop), branch(0, std::move(last))};
}

}  // namespace anyshape::kernel
