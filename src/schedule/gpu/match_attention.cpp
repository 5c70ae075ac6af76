#include <algorithm>
#include <limits>

#include "schedule/gpu/attention.h"
#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "tensor/arithmetic.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Value;

namespace {

constexpr int64_t most_values = 128;

bool is_number(const Scalar& value, double number) {
  return value->op == ScalarOp::constant && tensor::to_double(value->type, value->bits) == number;
}

std::vector<Scalar> stage_loads(const Function& group, const Scalar& value) {
  std::vector<Scalar> loads = tensor::loads_in(value);
  std::erase_if(loads, [&](const Scalar& load) { return !group[load->source].body; });
  return loads;
}

// Leaves only the reductions and the result, unless a stage is read under a guard or by data.
bool inline_maps(Function& group) {
  for (const Value stage : stages_of(group)) {
    for (const Scalar& load : stage_loads(group, group[stage].body)) {
      if (!load->guards.empty() || !load->operands.empty()) return false;
    }
  }
  for (Value stage = group.size() - 1; stage-- > 0 && group[stage].body;) {
    if (graph::is_elementwise(group[stage])) inline_stage(group, stage);
  }
  return true;
}

// x, if `weight` is select(x != x, 0, x); else null.
Scalar under_nan_guard(const Scalar& weight) {
  if (weight->op != ScalarOp::select || !is_number(weight->operands[1], 0)) return nullptr;
  const Scalar& kept = weight->operands[2];
  const Scalar is_nan =
      tensor::apply(ScalarOp::bit_not, {tensor::apply(ScalarOp::equal, {kept, kept})});
  return tensor::same(weight->operands[0], is_nan) ? kept : nullptr;
}

// Whether `value` is max(x, `least`).
bool is_bounded_below(const Scalar& value, double least) {
  return value->op == ScalarOp::max && is_number(value->operands[1], least);
}

// The numerator and the denominator of a / b or of a × (1 / b).
std::optional<std::pair<Scalar, Scalar>> as_quotient(const Scalar& value) {
  const std::vector<Scalar>& sides = value->operands;
  if (value->op == ScalarOp::div) return std::pair(sides[0], sides[1]);
  if (value->op == ScalarOp::mul && sides[1]->op == ScalarOp::div &&
      is_number(sides[1]->operands[0], 1)) {
    return std::pair(sides[0], sides[1]->operands[1]);
  }
  return std::nullopt;
}

// Whether `load` gives `term` reduced over all the steps of `product`.
bool is_statistic(const Function& group, const Op& product, const Scalar& load, Reducer reducer,
                  const Scalar& term) {
  if (load->op != ScalarOp::load) return false;
  const Op& op = group[load->source];
  return op.reducer == reducer && op.reduction == product.reduction &&
         !graph::uses_reduction_axis(load, 0) && tensor::same(graph::compose(*load, op.body), term);
}

// Fills in the score, if `weight` is its softmax.
bool match_softmax(Attention& attention, Scalar weight) {
  const Function& group = attention.group;
  const Op& product = group[attention.product];
  if (Scalar kept = under_nan_guard(weight)) {
    weight = std::move(kept);
    attention.drops_nan = true;
  }
  const auto quotient = as_quotient(weight);
  if (!quotient) return false;
  auto [power, sum] = *quotient;
  if (power->op != ScalarOp::exp || power->operands[0]->op != ScalarOp::sub) return false;
  attention.score = power->operands[0]->operands[0];
  Scalar greatest = power->operands[0]->operands[1];
  if (is_bounded_below(greatest, std::numeric_limits<float>::lowest()) &&
      is_bounded_below(sum, 1)) {
    greatest = Scalar(greatest->operands[0]);
    sum = Scalar(sum->operands[0]);
    attention.zeroes_masked_rows = true;
  }
  if (!is_statistic(group, product, sum, Reducer::sum, power) ||
      !is_statistic(group, product, greatest, Reducer::max, attention.score)) {
    return false;
  }
  attention.needed_keys = product.reduction[0];
  if (const auto& needed = group[greatest->source].reduction_bound) {
    const sym::Expr keys = sym::substitute(*needed, tensor::at_indices(greatest->indices));
    // A block of queries goes by its last.
    const bool is_in_order = std::ranges::all_of(greatest->indices, [&](const sym::Expr& index) {
      return index.is_constant() || graph::plain_axis(index, product) >= 0;
    });
    if (is_in_order) attention.needed_keys = sym::min(attention.needed_keys, keys);
  }
  return true;
}

// Fills in the queries and the keys, if the score reads one element of their product.
bool match_first_product(Attention& attention) {
  const Function& group = attention.group;
  const std::vector<Scalar> loads = stage_loads(group, attention.score);
  if (loads.empty() || !std::ranges::all_of(loads, [&](const Scalar& load) {
        return tensor::same(load, loads[0]);
      })) {
    return false;
  }
  const Op& op = group[loads[0]->source];
  if (op.type != DType::f32 || op.reducer != Reducer::sum || op.body->op != ScalarOp::mul ||
      op.reduction.size() != 1 || !stage_loads(group, op.body).empty()) {
    return false;
  }
  attention.features = op.reduction[0].constant().value_or(0);
  if (attention.features == 0 || attention.features % vector_lanes != 0) return false;
  attention.feature = sym::index("attention.feature", attention.features);
  sym::Substitution at = tensor::at_indices(loads[0]->indices);
  at[tensor::reduction_axis_name(0)] = attention.feature;
  attention.query = tensor::substitute(op.body->operands[0], at);
  attention.key = tensor::substitute(op.body->operands[1], at);
  if (graph::uses_reduction_axis(attention.query, 0)) std::swap(attention.query, attention.key);
  return !graph::uses_reduction_axis(attention.query, 0) &&
         !graph::uses_axis(attention.key, attention.query_axis);
}

}  // namespace

std::optional<Attention> match_attention(Function group, int query_axis, int value_axis) {
  if (!inline_maps(group)) return std::nullopt;
  auto epilogue = find_epilogue(group);
  if (!epilogue) return std::nullopt;
  const Op product = group[epilogue->first];
  const int64_t values = product.shape[value_axis].constant().value_or(0);
  if (product.type != DType::f32 || product.reducer != Reducer::sum ||
      product.body->op != ScalarOp::mul || product.reduction.size() != 1 || values == 0 ||
      values % vector_lanes != 0 || values > most_values ||
      stage_loads(group, group.ops.back().body).size() != 1) {
    return std::nullopt;
  }
  Attention attention{std::move(group), epilogue->first, std::move(epilogue->second), query_axis,
                      value_axis};
  const Scalar& weight = product.body->operands[0];
  attention.value = product.body->operands[1];
  if (graph::uses_axis(weight, value_axis) || graph::uses_axis(attention.value, query_axis) ||
      !stage_loads(attention.group, attention.value).empty() || !match_softmax(attention, weight) ||
      !match_first_product(attention)) {
    return std::nullopt;
  }
  return attention;
}

}  // namespace anyshape::schedule::gpu
