#include "graph/analysis/sensitivity.h"

#include <algorithm>

#include "tensor/statements.h"

namespace anyshape::graph {

using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

bool takes_float(const Scalar& node) {
  return !node->operands.empty() && is_float(node->operands.back()->type);
}

bool is_integer(DType type) { return !is_float(type) && !is_narrow(type); }

Sensitivity of_node(const Scalar& node, DType result) {
  if (!takes_float(node)) return Sensitivity::none;
  // As in Sign. The pieces of an activation such as LeakyRelu meet.
  const bool jumps = node->op == ScalarOp::select && takes_float(node->operands[0]) &&
                     node->operands[1]->op == ScalarOp::constant && node->operands[1]->bits != 0;
  if (jumps || node->op == ScalarOp::floor || node->op == ScalarOp::ceil ||
      (node->op == ScalarOp::cast && is_integer(node->type)) || result == DType::boolean) {
    return Sensitivity::thresholds;
  }
  return is_integer(result) ? Sensitivity::ties : Sensitivity::none;
}

// That of the operands of `op`, given that of its result.
Sensitivity of_operands(const Op& op, Sensitivity of_result) {
  if (tensor::is_statement(op)) return Sensitivity::thresholds;
  if (op.kind == tensor::OpKind::sort) return Sensitivity::ties;
  if (!op.body) return of_result;
  Sensitivity found = op.reducer == tensor::Reducer::sum ? Sensitivity::none : of_result;
  bool rounds = false;
  tensor::visit(op.body, [&](const Scalar& node) {
    rounds = rounds || node->op == ScalarOp::round;
    found = std::max(found, of_node(node, op.type));
  });
  return rounds ? Sensitivity::ties : found;
}

}  // namespace

std::vector<Sensitivity> find_sensitivities(const tensor::Function& function) {
  std::vector<Sensitivity> found(function.size());
  for (tensor::Value value = function.size(); value-- > 0;) {
    const Sensitivity passed = of_operands(function[value], found[value]);
    for (const tensor::Value operand : function[value].operands) {
      found[operand] = std::max(found[operand], passed);
    }
  }
  return found;
}

}  // namespace anyshape::graph
