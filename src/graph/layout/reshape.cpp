#include "graph/layout/reshape.h"

#include "base/error.h"
#include "graph/analysis/axis_groups.h"
#include "sym/parse.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Shape;
using tensor::Value;

namespace {

Value add_alias(Function& function, Op reshape) {
  const Shape from = function[reshape.operands[0]].shape;
  const Shape strides = tensor::strides_of(function[reshape.operands[0]]);
  reshape.strides = reshaped_strides(from, strides, reshape.shape);
  if (!reshape.strides) {
    const Shape packed = strides_of_copy(from, strides, reshape.shape);
    Op copy = tensor::copy_op(function, reshape.operands[0]);
    copy.strides = packed;
    copy.origins = reshape.origins;
    copy.copy_reason = fmt::format("no view of strides {} has the shape {}",
                                   sym::list_text(strides), sym::list_text(reshape.shape));
    reshape.operands = {function.add(std::move(copy))};
    reshape.strides = reshaped_strides(from, packed, reshape.shape);
    if (!reshape.strides) internal_error("a packed copy cannot be reshaped");
  }
  reshape.kind = OpKind::alias;
  return function.add(std::move(reshape));
}

}  // namespace

void lower_reshape(Function& function) {
  tensor::rewrite_regions(function, lower_reshape);
  tensor::rewrite_ops(function, [](Function& result, Op op, Value) {
    if (op.kind == OpKind::reshape) return add_alias(result, std::move(op));
    if (op.kind == OpKind::view) {
      op.strides = tensor::window_of(op, tensor::strides_of(result[op.operands[0]])).strides;
    }
    return result.add(std::move(op));
  });
}

}  // namespace anyshape::graph
