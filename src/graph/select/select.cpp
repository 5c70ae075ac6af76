#include "graph/select/select.h"

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/analysis/sensitivity.h"
#include "graph/fuse/strips.h"
#include "graph/quantize/bfloat16_dots.h"
#include "graph/quantize/byte_stencils.h"
#include "graph/quantize/dot_products.h"
#include "graph/quantize/exact_sums.h"
#include "graph/quantize/fixed_point.h"
#include "graph/quantize/halves.h"
#include "graph/quantize/narrow_panels.h"
#include "graph/quantize/requantization.h"
#include "graph/select/few_channels.h"
#include "graph/select/streams.h"
#include "graph/select/winograd.h"
#include "graph/simplify/simplify.h"
#include "sym/estimate.h"
#include "sym/prove.h"
#include "target/tile_operations.h"
#include "target/tuning/selection.h"
#include "tensor/quantized.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::Value;

namespace {

// An output axis that the first factor uses only as axis / size, as a grouped convolution does its
// channels; and that size.
std::optional<std::pair<int, int64_t>> find_grouped_axis(const Op& op) {
  const Scalar& first = op.body->operands[0];
  for (const sym::Expr& index : first->indices) {
    for (const sym::Term& term : index.terms()) {
      const sym::AtomNode& atom = *term.factors[0];
      if (atom.kind != sym::AtomKind::floor_div || !atom.operands[1].is_constant()) continue;
      const int axis = plain_axis(atom.operands[0], op);
      if (axis >= 0 && sym::exact_div(op.shape[axis], atom.operands[1])) {
        return std::pair(axis, atom.operands[1].offset());
      }
    }
  }
  return std::nullopt;
}

Op split_output_axis(Op op, int axis, int64_t inner) {
  op.shape[axis] = sym::floor_div(op.shape[axis], inner);
  op.shape.insert(op.shape.begin() + axis + 1, inner);
  std::vector<sym::Expr> indices = tensor::output_axes(op.shape);
  indices[axis] = indices[axis] * inner + indices[axis + 1];
  indices.erase(indices.begin() + axis + 1);
  op.body = tensor::substitute(op.body, tensor::at_indices(indices));
  return op;
}

class Selector {
 public:
  Selector(const target::Target& target, bool fast_math, bool fast_precision)
      : target_(target), fast_math_(fast_math), fast_precision_(fast_precision) {}

  Value add(Function& function, Op op, Sensitivity sensitivity) {
    extend_constants(function, constant_);
    if (is_elementwise(op) && op.vector_axis < 0) {
      op.body = fold_requantization(function, op, scaled_sums_);
    }
    if (!is_product_of_loads(op) || op.vector_axis >= 0 || sym::product(op.shape) == 0 ||
        sym::product(op.reduction) == 0) {
      return function.add(std::move(op));
    }
    // A constant is packed only once, in the prepare Plan, so it supplies the columns.
    if (is_constant(op.body->operands[0]) && !is_constant(op.body->operands[1])) {
      Op swapped = op;
      swapped.body = op.body->operands[1] * op.body->operands[0];
      if (match_product(swapped)) op = std::move(swapped);
    }
    const bool has_weights = is_constant(op.body->operands[1]);
    if (op.type == DType::i32 || (may_scale_sum(sensitivity) && has_weights)) {
      if (const auto result = add_on_integers(function, op, has_weights)) {
        if (op.type == DType::f32) scaled_sums_.insert(*result);
        return *result;
      }
    }
    if (op.type != DType::f32) {
      const auto result = add_exact_sum(
          function, op, [&](Op runs) { return add(function, std::move(runs), sensitivity); });
      return result ? *result : add_wide(function, std::move(op));
    }
    if (match_contraction(op)) return add_contraction(function, std::move(op), sensitivity);
    if (const auto grouped = find_grouped_axis(op)) {
      return add_grouped(function, std::move(op), grouped->first, grouped->second, sensitivity);
    }
    return function.add(std::move(op));
  }

 private:
  bool is_constant(const Scalar& load) const { return constant_[load->source]; }

  // Summing the integers and scaling afterwards is more accurate than summing dequantised factors,
  // but gives other last bits.
  bool may_scale_sum(Sensitivity sensitivity) const {
    return fast_math_ && sensitivity < Sensitivity::thresholds;
  }

  std::optional<Value> add_on_integers(Function& function, const Op& op, bool has_weights) const {
    if (const auto result = add_dot_products(function, op, target_, has_weights)) return result;
    const bool is_depthwise = has_weights && !match_product(op) && !find_grouped_axis(op);
    return is_depthwise ? add_byte_stencil(function, op) : std::nullopt;
  }

  std::optional<Value> add_on_16_bits(Function& function, const Op& op) const {
    const auto contraction = match_contraction(op);
    if (!contraction || !is_constant(contraction->columns) || is_constant(contraction->rows)) {
      return std::nullopt;
    }
    if (suits_bfloat16(op, *contraction, target_) ||
        !int16_pays(function, op, *contraction, target_)) {
      return add_bfloat16_dots(function, op, *contraction, target_);
    }
    Op scaled = tensor::compute_op(op.shape, add_int16_sums(function, op, *contraction, target_));
    scaled.origins = op.origins;
    return function.add(std::move(scaled));
  }

  Value add_contraction(Function& function, Op op, Sensitivity sensitivity) {
    // A GPU tests an image's borders once for each tile that it fetches, and has no Winograd
    // kernel.
    if (!target_.is_gpu()) {
      // Winograd's algorithm rounds equal sums differently.
      if (fast_math_ && sensitivity == Sensitivity::none && is_constant(op.body->operands[1])) {
        if (const auto result = add_winograd(function, op, target_, fast_precision_))
          return *result;
      }
      if (const auto result = fast_precision_ ? add_on_16_bits(function, op) : std::nullopt)
        return *result;
      pad_few_channels(function, op);
    }
    const auto contraction = match_contraction(op);
    if (!contraction) return function.add(std::move(op));
    const sym::Expr columns = op.shape[contraction->column_axis];
    const int64_t width = panel_width(target_, columns);
    for (const DType half : {DType::f16, DType::bf16}) {
      if (find_tile_operation(target_, half) == nullptr) continue;
      if (const auto result = pack_halves(function, op, half, *contraction, width)) return *result;
    }
    // A convolution that can be fused into strips has few weights. They are stored as float32,
    // since the fusion gains more than narrow panels would.
    op.vector_axis = contraction->column_axis;
    const bool has_few_bytes =
        tensor::dequantizes_weights(function, function[contraction->columns->source]) &&
        sym::estimate(sym::product(op.reduction) * columns) < tuning::least_narrow_weights;
    if (is_constant(contraction->columns) && has_narrow_columns(function, op) && !has_few_bytes &&
        (target_.is_gpu() || !has_strips(op))) {
      return pack_narrow_contraction(function, std::move(op), *contraction, target_,
                                     may_scale_sum(sensitivity));
    }
    if (is_constant(contraction->columns) && target_.is_gpu()) {
      fill_up_channels(function, op);
      const Contraction filled = match_contraction(op).value();
      return pack_contraction(function, std::move(op), filled, width);
    }
    if (is_constant(contraction->columns)) {
      if (const auto result = pack_in_streams(function, op, *contraction, width)) return *result;
    }
    return pack_contraction(function, std::move(op), *contraction, width);
  }

  // A product of float64 or of wide integers. A GPU's tiles are sized for float32, so there it
  // stays a plain reduction.
  Value add_wide(Function& function, Op op) const {
    const auto contraction = match_product(op);
    if (!contraction || target_.is_gpu() || find_tile_operation(target_, op.type) == nullptr) {
      return function.add(std::move(op));
    }
    const int64_t words = size_of(op.type) / size_of(DType::f32);
    const int64_t width = panel_width(target_, op.shape[contraction->column_axis] * words) / words;
    return pack_contraction(function, std::move(op), *contraction, width);
  }

  Value add_grouped(Function& function, Op op, int axis, int64_t group, Sensitivity sensitivity) {
    const Op split = split_output_axis(op, axis, group);
    const auto by_group = match_contraction(split);
    if (!by_group) return function.add(std::move(op));
    // If no panel straddles two groups, each tile finds its own, and the epilogue can join it.
    const int64_t width = panel_width(target_, group);
    if (by_group->column_axis == axis + 1 && group % width == 0 && !target_.is_gpu()) {
      pad_few_channels(function, op);
      op.vector_axis = axis;
      const Contraction whole = *match_contraction(op);
      return pack_contraction(function, std::move(op), whole, width);
    }
    Op joined =
        tensor::reshape_op(function, add_contraction(function, split, sensitivity), op.shape);
    joined.origins = op.origins;
    return function.add(std::move(joined));
  }

  const target::Target& target_;
  bool fast_math_;
  bool fast_precision_;
  std::vector<bool> constant_;
  std::set<Value> scaled_sums_;  // Float sums that were computed on integers.
};

}  // namespace

void select_algorithms(Function& function, const target::Target& target, bool fast_math,
                       bool fast_precision) {
  tensor::rewrite_regions(function, [&](Function& region) {
    select_algorithms(region, target, fast_math, fast_precision);
  });
  Selector selector(target, fast_math, fast_precision);
  const std::vector<Sensitivity> sensitivities = find_sensitivities(function);
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value value) {
    return selector.add(result, std::move(op), sensitivities[value]);
  });
  share_equal_ops(function);
}

}  // namespace anyshape::graph
