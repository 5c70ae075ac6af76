#include "graph/analysis/softmax.h"

#include <algorithm>
#include <limits>
#include <map>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "target/tuning/fusion.h"
#include "tensor/patterns.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Value;

namespace {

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

// The 16-bit float that both factors are widened from, or else f32.
DType operand_type_of(const Op& op) {
  const auto stored = [](const Scalar& factor) {
    const bool is_widened =
        factor->op == ScalarOp::cast && factor->operands[0]->op == ScalarOp::load;
    return is_widened ? factor->operands[0]->type : DType::f32;
  };
  if (op.body->op != ScalarOp::mul) return DType::f32;
  const DType type = stored(op.body->operands[0]);
  return is_16_bit_float(type) && stored(op.body->operands[1]) == type ? type : DType::f32;
}

// The 16-bit float that `value` has been rounded to and widened from, or else f32.
DType rounding_of(const Scalar& value) {
  if (value->op != ScalarOp::cast) return DType::f32;
  const Scalar& narrow = value->operands[0];
  return narrow->op == ScalarOp::cast && is_16_bit_float(narrow->type) ? narrow->type : DType::f32;
}

bool holds_type(const Scalar& value, DType type) {
  bool found = false;
  tensor::visit(value, [&](const Scalar& node) { found = found || node->type == type; });
  return found;
}

// Its last row axis, or −1 for one row.
int query_axis_of(const Contraction& gemm) {
  return gemm.row_axes.empty() ? -1 : gemm.row_axes.back();
}

// A GEMM whose left operand varies along its rows and along K.
std::optional<Contraction> match_float_gemm(const Op& op) {
  if (op.type != DType::f32 || !is_packed_contraction(op) ||
      (!is_product_of_loads(op) && operand_type_of(op) == DType::f32) || op.reduction.size() != 1) {
    return std::nullopt;
  }
  auto contraction = match_contraction(op);
  const bool fits =
      contraction && uses_reduction_axis(contraction->rows, 0) &&
      (contraction->row_axes.empty() || uses_axis(contraction->rows, contraction->row_axes.back()));
  return fits ? contraction : std::nullopt;
}

Scalar with_maps_inlined(const Function& group, const Scalar& value,
                         std::map<Value, Scalar>& bodies) {
  return tensor::rewrite(value, [&](tensor::ScalarNode node) {
    Scalar made = tensor::make(std::move(node));
    if (!is_plain_load(made) || !is_elementwise(group[made->source])) return made;
    Scalar& body = bodies[made->source];
    if (!body) body = with_maps_inlined(group, group[made->source].body, bodies);
    return compose(*made, body);
  });
}

class Matcher {
 public:
  Matcher(const Function& group, const Op& product) : group_(group), product_(product) {}

  std::optional<SoftmaxProduct> match() {
    const auto gemm = match_float_gemm(product_);
    if (!gemm || uses_axis(gemm->rows, gemm->column_axis)) return std::nullopt;
    Scalar weight = inlined(gemm->rows);
    result_.operand_type = operand_type_of(product_);
    if (result_.operand_type != DType::f32 && weight->op == ScalarOp::cast) {
      weight = Scalar(weight->operands[0]);
    }
    result_.weight_type = result_.operand_type;
    // Without matrices, a product of rounded operands has them as float32.
    const DType half = rounding_of(weight);
    if (result_.operand_type == DType::f32 && half != DType::f32 &&
        holds_type(inlined(gemm->columns), half)) {
      result_.weight_type = half;
      weight = Scalar(weight->operands[0]->operands[0]);
    }
    if (weight->type != DType::f32 || !match_softmax(weight) ||
        !match_scores(query_axis_of(*gemm))) {
      return std::nullopt;
    }
    return result_;
  }

 private:
  bool is_stage(Value value) const { return group_[value].kind == tensor::OpKind::compute; }

  Scalar inlined(const Scalar& value) { return with_maps_inlined(group_, value, inlined_bodies_); }

  // Whether `load` gives `term` reduced over all the keys.
  bool is_statistic(const Scalar& load, Reducer reducer, const Scalar& term) {
    if (!is_plain_load(load) || !is_stage(load->source)) return false;
    const Op& op = group_[load->source];
    return op.reducer == reducer && op.reduction == product_.reduction &&
           !uses_reduction_axis(load, 0) && tensor::same(compose(*load, inlined(op.body)), term);
  }

  bool match_softmax(Scalar weight) {
    if (Scalar kept = under_nan_guard(weight)) {
      weight = std::move(kept);
      result_.drops_nan = true;
    }
    const auto quotient = as_quotient(weight);
    if (!quotient) return false;
    auto [power, sum] = *quotient;
    if (power->op != ScalarOp::exp || power->operands[0]->op != ScalarOp::sub) return false;
    result_.logit = power->operands[0]->operands[0];
    Scalar maximum = power->operands[0]->operands[1];
    if (is_bounded_below(maximum, std::numeric_limits<float>::lowest()) &&
        is_bounded_below(sum, 1)) {
      maximum = Scalar(maximum->operands[0]);
      sum = Scalar(sum->operands[0]);
      result_.zeroes_masked_rows = true;
    }
    if (!is_statistic(sum, Reducer::sum, power) ||
        !is_statistic(maximum, Reducer::max, result_.logit)) {
      return false;
    }
    // A block of queries takes the bound of its last, so the bound has to rise with them.
    const bool is_in_order = std::ranges::all_of(maximum->indices, [&](const sym::Expr& index) {
      return index.is_constant() || plain_axis(index, product_) >= 0;
    });
    if (const auto& bound = group_[maximum->source].reduction_bound; bound && is_in_order) {
      result_.visible_keys = sym::substitute(*bound, tensor::at_indices(maximum->indices));
    }
    return true;
  }

  bool match_scores(int query_axis) {
    std::vector<Scalar> loads = tensor::loads_in(result_.logit);
    std::erase_if(loads, [&](const Scalar& load) { return !is_stage(load->source); });
    if (loads.empty() || !is_plain_load(loads[0]) ||
        !std::ranges::all_of(loads,
                             [&](const Scalar& load) { return tensor::same(load, loads[0]); })) {
      return false;
    }
    result_.scores = loads[0]->source;
    const Op& scores = group_[result_.scores];
    const auto gemm = match_float_gemm(scores);
    if (!gemm ||
        (result_.operand_type != DType::f32 && operand_type_of(scores) != result_.operand_type)) {
      return false;
    }
    // Only decode attention takes a single query.
    if (query_axis < 0 ? !has_fixed_heads(product_, scores) : gemm->row_axes.empty()) return false;
    const std::vector<sym::Expr>& indices = loads[0]->indices;
    for (int axis = 0; axis < scores.rank(); ++axis) {
      const int own = plain_axis(indices[axis], product_);
      const bool fits =
          axis == gemm->column_axis
              ? indices[axis] == tensor::reduction_axis(0, product_.reduction[0])
              : scores.shape[axis] == 1 ||
                    (own >= 0 && (own == query_axis) == (axis == query_axis_of(*gemm)));
      if (!fits) return false;
    }
    return true;
  }

  const Function& group_;
  const Op& product_;
  std::map<Value, Scalar> inlined_bodies_;
  SoftmaxProduct result_;
};

}  // namespace

Scalar with_maps_inlined(const Function& group, const Scalar& value) {
  std::map<Value, Scalar> bodies;
  return with_maps_inlined(group, value, bodies);
}

bool has_fixed_heads(const Op& product, const Op& scores) {
  const auto fits = [](const sym::Expr& width) {
    return width.constant().value_or(0) > 1 && width.offset() <= tuning::widest_decoded_head;
  };
  return fits(product.shape[product.vector_axis]) && fits(scores.reduction[0]);
}

std::optional<SoftmaxProduct> match_softmax_product(const Function& group, Value product) {
  const auto is_other_stage = [&](Value value) { return value != product && group[value].body; };
  if (product + 1 < group.size() &&
      std::ranges::any_of(group.ops.back().operands, is_other_stage)) {
    return std::nullopt;
  }
  return Matcher(group, group[product]).match();
}

}  // namespace anyshape::graph
