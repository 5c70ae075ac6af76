#include "graph/reciprocals.h"

#include <cmath>

#include "tensor/arithmetic.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"

namespace anyshape::graph {

using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

struct Character {
  bool has_step = false;
  /// Its result is inexact anyway, so nobody can rely on the last bit of its operands.
  bool blurs = false;
};

Character character_of(const Op& op) {
  Character result{.has_step = op.kind == tensor::OpKind::sort || tensor::is_statement(op),
                   .blurs = op.reducer == tensor::Reducer::sum};
  if (!op.body) return result;
  tensor::visit(op.body, [&](const Scalar& node) {
    const bool of_float = !node->operands.empty() && is_float(node->operands.back()->type);
    if (of_float && (!is_float(node->type) || node->op == ScalarOp::floor ||
                     node->op == ScalarOp::ceil || node->op == ScalarOp::round)) {
      result.has_step = true;
    }
    if (node->op == ScalarOp::exp || node->op == ScalarOp::erf || node->op == ScalarOp::tanh) {
      result.blurs = true;
    }
  });
  return result;
}

Scalar with_reciprocal(tensor::ScalarNode node) {
  if (node.op == ScalarOp::div && node.type == DType::f32 &&
      node.operands[1]->op == ScalarOp::constant) {
    const double reciprocal = 1 / tensor::to_double(node.type, node.operands[1]->bits);
    if (std::isnormal(static_cast<float>(reciprocal))) {
      return node.operands[0] * tensor::constant(node.type, reciprocal);
    }
  }
  return tensor::make(std::move(node));
}

}  // namespace

void multiply_by_reciprocals(tensor::Function& function) {
  tensor::rewrite_regions(function, multiply_by_reciprocals);
  // What the caller does with an output is not known.
  std::vector<bool> must_be_exact(function.size());
  for (const tensor::Output& output : function.outputs) must_be_exact[output.value] = true;
  for (tensor::Value value = function.size(); value-- > 0;) {
    Op& op = function[value];
    const Character character = character_of(op);
    if (character.has_step || (must_be_exact[value] && !character.blurs)) {
      for (const tensor::Value operand : op.operands) must_be_exact[operand] = true;
    } else if (op.body) {
      op.body = tensor::rewrite(op.body, with_reciprocal);
    }
  }
}

}  // namespace anyshape::graph
