#include "graph/analysis/moves.h"

#include "graph/analysis/access.h"

namespace anyshape::graph {
namespace {

bool is_moved(const tensor::Scalar& element) {
  if (element->op == tensor::ScalarOp::load) return element->operands.empty();
  return element->op == tensor::ScalarOp::select &&
         tensor::loads_in(element->operands[0]).empty() && is_moved(element->operands[1]) &&
         is_moved(element->operands[2]);
}

}  // namespace

bool only_moves_data(const tensor::Op& op) { return is_elementwise(op) && is_moved(op.body); }

bool only_rearranges(const tensor::Op& op) {
  return op.kind == tensor::OpKind::reshape || op.kind == tensor::OpKind::view;
}

}  // namespace anyshape::graph
