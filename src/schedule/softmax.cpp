#include "schedule/softmax.h"

#include <cmath>
#include <limits>

#include "schedule/compute_with.h"
#include "schedule/restructure.h"
#include "schedule/stages.h"
#include "tensor/groups.h"
#include "tensor/patterns.h"
#include "tensor/rewrite.h"

namespace anyshape::schedule {

using tensor::Function;
using tensor::Op;
using tensor::Reducer;
using tensor::Role;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

Scalar number(double value) { return tensor::constant(DType::f32, value); }

Shape with(Shape shape, int axis, const sym::Expr& value) {
  shape[axis] = value;
  return shape;
}

// Splits a logit into a score and a constant scale of at most 1, which can wait until the maximum
// has been subtracted. The scale is null if there is none.
std::pair<Scalar, Scalar> without_scale(const Scalar& logit) {
  const std::vector<Scalar>& parts = logit->operands;
  if (logit->op == ScalarOp::select && is_number(parts[2], -INFINITY)) {
    const auto [score, scale] = without_scale(parts[1]);
    return {tensor::select(parts[0], score, parts[2]), scale};
  }
  if (logit->op == ScalarOp::mul && is_shrinking_scale(parts[1])) return {parts[0], parts[1]};
  return {logit, nullptr};
}

// A score is a sum, whose order of summation moves its last bits more than this does.
Scalar with_reciprocals(const Scalar& logit, Value scores) {
  return tensor::rewrite(logit, [&](tensor::ScalarNode node) {
    const bool scales_score = node.op == ScalarOp::div && node.operands[0]->op == ScalarOp::load &&
                              node.operands[0]->source == scores &&
                              node.operands[1]->op == ScalarOp::constant;
    const Scalar reciprocal = scales_score ? number(1) / node.operands[1] : nullptr;
    const bool is_close =
        reciprocal &&
        std::isnormal(static_cast<float>(tensor::to_double(DType::f32, reciprocal->bits)));
    return is_close ? node.operands[0] * reciprocal : tensor::make(std::move(node));
  });
}

}  // namespace

Scalar greatest_weight(const sym::Expr& keys) {
  const auto exponent = [](int64_t biased) {
    return tensor::integer_constant(DType::i32, biased << 23);
  };
  const Scalar count =
      tensor::bitcast(DType::i32, tensor::cast(DType::f32, tensor::index_value(keys)));
  return tensor::bitcast(DType::f32,
                         exponent(253) - tensor::apply(ScalarOp::bit_and, {count, exponent(255)}));
}

Scalar finite_shift(const Scalar& maximum) {
  return tensor::apply(ScalarOp::max, {maximum, number(std::numeric_limits<float>::lowest())});
}

Scalar normalized(const graph::SoftmaxProduct& softmax, const Scalar& sum, const Scalar& total,
                  const sym::Expr& keys, const Scalar& greatest) {
  // A total is 0 for a wholly masked row, and else at least the greatest weight.
  const bool zeroes = softmax.zeroes_masked_rows || softmax.drops_nan;
  const Scalar bounded = tensor::apply(ScalarOp::max, {total, greatest});
  const Scalar divisor =
      zeroes ? bounded : tensor::select(tensor::holds(keys - 1), total, number(1));
  Scalar mean = sum * (number(1) / divisor);
  if (!softmax.drops_nan) return mean;
  return tensor::select(tensor::apply(ScalarOp::equal, {total, total}), mean, number(0));
}

void defer_normalization(Function& group) {
  const Value product = find_epilogue(group).value().first;
  const graph::SoftmaxProduct softmax = graph::match_softmax_product(group, product).value();
  Op result = group.ops.back();
  Op sums = group[product];
  group.ops.resize(product);

  const int axis = sums.vector_axis;
  const sym::Expr keys = sums.reduction[0];
  const auto add = [&](Role role, Op op) {
    op.role = role;
    store_innermost(op, axis);
    if (op.reducer != Reducer::none) op.reduction_bound = softmax.visible_keys;
    return group.add(std::move(op));
  };
  const auto at = [&](Value stage, const sym::Expr& key) {
    return tensor::load(group, stage, with(tensor::output_axes(sums.shape), axis, key));
  };
  const Shape block = with(sums.shape, axis, keys);
  const Shape rows = with(sums.shape, axis, 1);
  const sym::Expr own_key = tensor::output_axis(axis, keys);
  const sym::Expr each_key = tensor::reduction_axis(0, keys);

  const DType operands = softmax.operand_type;
  // Matrix units take the products so quickly that each instruction on a score counts.
  const Scalar whole = with_reciprocals(softmax.logit, softmax.scores);
  const auto [logit, scale] =
      operands != DType::f32 ? without_scale(whole) : std::pair(whole, Scalar());
  const Value logits =
      add(Role::logits,
          tensor::compute_op(
              block, tensor::substitute(logit, {{tensor::reduction_axis_name(0), own_key}})));
  const Value maximum =
      add(Role::maximum, tensor::reduce_op(rows, Reducer::max, {keys}, at(logits, each_key)));
  const Scalar shift = finite_shift(at(maximum, 0));
  // No sum of float16 values overflows, and smaller weights would underflow as float16.
  const bool has_float16 = softmax.weight_type == DType::f16;
  const Scalar greatest = has_float16 ? number(1) : greatest_weight(keys);
  const Scalar distance = at(logits, own_key) - shift;
  const Scalar power = tensor::apply(ScalarOp::exp, {scale ? distance * scale : distance});
  Scalar stored = has_float16 ? power : power * greatest;
  if (softmax.weight_type != operands)
    stored = tensor::cast(DType::f32, tensor::cast(softmax.weight_type, stored));
  const Value weights = add(Role::weights, tensor::compute_op(block, stored));
  const Value total =
      add(Role::total, tensor::reduce_op(rows, Reducer::sum, {keys}, at(weights, each_key)));
  Scalar weight = at(weights, each_key);
  weight = tensor::cast(DType::f32, tensor::cast(operands, weight));
  sums.body = weight * sums.body->operands[1];
  sums.reduction_bound = softmax.visible_keys;
  const Value moved = group.add(std::move(sums));

  result.body = tensor::rewrite(result.body, [&](tensor::ScalarNode node) {
    if (node.op != ScalarOp::load || node.source != product) return tensor::make(std::move(node));
    return normalized(softmax, tensor::load(group, moved, node.indices),
                      tensor::load(group, total, with(node.indices, axis, 0)), keys, greatest);
  });
  group.outputs[0].value = group.add(std::move(result));
  tensor::remove_dead_ops(group);
}

}  // namespace anyshape::schedule
