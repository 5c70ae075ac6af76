#include "graph/simplify/reciprocals.h"

#include <cmath>

#include "tensor/arithmetic.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Scalar;
using tensor::ScalarOp;

namespace {

Scalar with_reciprocal(tensor::ScalarNode node) {
  if (node.op == ScalarOp::div && node.type == DType::f32 &&
      node.operands[1]->op == ScalarOp::constant) {
    const double divisor = tensor::to_double(node.type, node.operands[1]->bits);
    const auto reciprocal = static_cast<float>(1 / divisor);
    // The product of two floats is exact as a double.
    if (std::isnormal(reciprocal) && divisor * reciprocal == 1) {
      return node.operands[0] * tensor::constant(node.type, reciprocal);
    }
  }
  return tensor::make(std::move(node));
}

}  // namespace

void multiply_by_reciprocals(tensor::Function& function) {
  tensor::rewrite_regions(function, multiply_by_reciprocals);
  for (tensor::Op& op : function.ops) {
    if (op.body) op.body = tensor::rewrite(op.body, with_reciprocal);
  }
}

}  // namespace anyshape::graph
