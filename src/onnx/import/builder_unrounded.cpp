// The part of the Builder that keeps float32 between the nodes of a float16 or bfloat16 graph.

#include <algorithm>
#include <utility>

#include "onnx/import/builder.h"

namespace anyshape::onnx {

using tensor::Op;
using tensor::OpKind;
using tensor::Value;

Tensor Builder::round(const Tensor& wide, DType type) {
  Tensor result =
      compute(wide.shape, [&](const Indices& i) { return tensor::cast(type, wide.at(i)); });
  if (is_16_bit_float(type)) notes_[result.value].unrounded = wide.value;
  return result;
}

Tensor Builder::unrounded(const Tensor& tensor) {
  if (!is_16_bit_float(tensor.type)) return tensor;
  if (has_unrounded(tensor)) return get(notes_[tensor.value].unrounded);
  return compute(tensor.shape,
                 [&](const Indices& i) { return tensor::cast(DType::f32, tensor.at(i)); });
}

Tensor Builder::forget_unrounded(const Tensor& tensor) {
  if (!has_unrounded(tensor)) return tensor;
  return fold_or_append(
      tensor::view_op(function_, tensor.value, tensor.shape, tensor::output_axes(tensor.shape)));
}

std::optional<Op> Builder::unrounded_move(Op op) {
  if (!is_16_bit_float(op.type)) return std::nullopt;
  const DType narrow = std::exchange(op.type, DType::f32);
  const auto was_rounded = [&](Value value) { return notes_[value].unrounded >= 0; };
  if (op.kind != OpKind::compute) {
    if (std::ranges::none_of(op.operands, was_rounded)) return std::nullopt;
    for (Value& operand : op.operands) operand = unrounded(get(operand)).value;
    return op;
  }

  bool converts = false;
  bool loads_rounded = false;
  tensor::visit(op.body, [&](const Scalar& node) {
    if (node->op == ScalarOp::load) loads_rounded = loads_rounded || was_rounded(node->source);
    if (node->op == ScalarOp::cast || node->op == ScalarOp::bitcast) {
      converts = converts || node->type == narrow || node->operands[0]->type == narrow;
    }
  });
  if (converts || !loads_rounded) return std::nullopt;
  op.body = tensor::rewrite(op.body, [&](tensor::ScalarNode node) {
    if (node.type != narrow) return tensor::make(std::move(node));
    if (node.op == ScalarOp::load) {
      if (!was_rounded(node.source)) return tensor::cast(op.type, tensor::make(std::move(node)));
      node.source = notes_[node.source].unrounded;
    }
    node.bits = tensor::cast(op.type, tensor::constant_bits(narrow, node.bits))->bits;
    node.type = op.type;
    return tensor::make(std::move(node));
  });
  return op;
}

}  // namespace anyshape::onnx
