#include "graph/discontinuities.h"

#include "tensor/statements.h"

namespace anyshape::graph {

using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

bool takes_float(const Scalar& node) {
  return !node->operands.empty() && is_float(node->operands.back()->type);
}

bool jumps(const Scalar& node) {
  switch (node->op) {
    case ScalarOp::floor:
    case ScalarOp::ceil:
    case ScalarOp::round:
      return true;
    case ScalarOp::cast:
      return takes_float(node) && !is_float(node->type) && !is_narrow(node->type);
    case ScalarOp::select:
      // As in Sign. The pieces of an activation such as LeakyRelu meet.
      return takes_float(node->operands[0]) && node->operands[1]->op == ScalarOp::constant &&
             node->operands[1]->bits != 0;
    default:
      return false;
  }
}

bool is_discontinuous(const Op& op) {
  if (!op.body) return op.kind == tensor::OpKind::sort || tensor::is_statement(op);
  const bool gives_integers = !is_float(op.type) && !is_narrow(op.type);
  bool found = false;
  tensor::visit(op.body, [&](const Scalar& node) {
    found = found || jumps(node) || (gives_integers && takes_float(node));
  });
  return found;
}

}  // namespace

std::vector<bool> find_discontinuous_uses(const tensor::Function& function) {
  std::vector<bool> reaches(function.size());
  for (tensor::Value value = function.size(); value-- > 0;) {
    const Op& op = function[value];
    const bool passes_on = reaches[value] && (!op.body || op.reducer != tensor::Reducer::sum);
    if (!passes_on && !is_discontinuous(op)) continue;
    for (const tensor::Value operand : op.operands) reaches[operand] = true;
  }
  return reaches;
}

}  // namespace anyshape::graph
