#include "graph/quantize/byte_stencils.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"
#include "tensor/patterns.h"

namespace anyshape::graph {

using tensor::cast;
using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Value;

namespace {

/// (byte − zero point) × scale
struct Dequantized {
  Scalar byte;
  Scalar zero_point = tensor::constant(DType::i32, 0);
  Scalar scale = tensor::constant(DType::f32, 1);
};

std::optional<Dequantized> match_dequantized(Scalar value) {
  Dequantized result;
  const auto take_constant = [&](ScalarOp op, DType type, Scalar& constant) {
    if (value->op != op || value->type != type || value->operands[1]->op != ScalarOp::constant)
      return;
    constant = value->operands[1];
    value = Scalar(value->operands[0]);
  };
  const auto take_cast = [&](DType type) {
    if (value->op == ScalarOp::cast && value->type == type) value = Scalar(value->operands[0]);
  };
  take_constant(ScalarOp::mul, DType::f32, result.scale);
  take_cast(DType::f32);
  take_constant(ScalarOp::sub, DType::i32, result.zero_point);
  take_cast(DType::i32);
  result.byte = value;
  const bool fits =
      is_plain_load(value) && (value->type == DType::u8 || value->type == DType::i8) &&
      tensor::same(cast(DType::i32, cast(value->type, result.zero_point)), result.zero_point);
  return fits ? std::optional(result) : std::nullopt;
}

bool is_exact_in_float(const Function& function, const Op& op) {
  const auto weights = range_of(function, op.body->operands[1]);
  constexpr double exact_in_float = 1 << 24;
  constexpr double widest_difference = 255;
  return weights && static_cast<double>(sym::product(op.reduction).range().max) *
                            widest_difference *
                            static_cast<double>(std::max(-weights->min, weights->max)) <=
                        exact_in_float;
}

}  // namespace

std::optional<Value> add_byte_stencil(Function& function, const Op& op) {
  const Scalar& pixel = op.body->operands[0];
  tensor::ScalarNode weight = *op.body->operands[1];
  if (!is_elementwise(function[pixel->source]) || pixel->bits != 0 || !pixel->operands.empty() ||
      weight.bits != 0 || (op.type != DType::f32 && !is_exact_in_float(function, op))) {
    return std::nullopt;
  }
  const auto input = match_dequantized(function[pixel->source].body);
  if (!input) return std::nullopt;
  const auto add = [&](Op part) {
    part.origins = op.origins;
    return function.add(std::move(part));
  };

  tensor::ScalarNode unguarded = *pixel;
  unguarded.guards.clear();
  const Scalar inside = compose(unguarded, input->byte);
  const Scalar byte = tensor::guarded_load(inside->source, inside->indices, pixel->guards,
                                           cast(inside->type, input->zero_point));
  const Op copy = tensor::copy_op(function, weight.source);
  weight.source = add(tensor::compute_op(copy.shape, cast(DType::f32, copy.body) * input->scale));
  weight.type = DType::f32;
  const Scalar term = cast(DType::f32, cast(DType::i32, byte) - input->zero_point) *
                      tensor::make(std::move(weight));
  const Value sums = add(tensor::reduce_op(op.shape, tensor::Reducer::sum, op.reduction, term));
  if (op.type == DType::f32) return sums;
  return add(tensor::compute_op(op.shape, cast(op.type, tensor::copy_op(function, sums).body)));
}

}  // namespace anyshape::graph
