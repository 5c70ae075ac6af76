#include "graph/quantize/exact_sums.h"

#include <algorithm>

#include "graph/quantize/dequantization.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::Shape;
using tensor::Value;

namespace {

/// An f32 holds every whole number up to this.
constexpr int64_t exact_in_float = 1 << 24;

// The longest run along the last reduction axis whose sum is exact; 0 if no sum of two products is.
int64_t longest_run(const Function& function, const Op& op) {
  int64_t longest = exact_in_float;
  for (const Scalar& factor : op.body->operands) {
    const auto range = range_of(function, factor);
    if (!range || factor->bits != 0 || !factor->operands.empty()) return 0;
    longest /= std::max({-range->min, range->max, int64_t{1}});
  }
  if (longest < 2) return 0;
  const Shape taps(op.reduction.begin(), op.reduction.end() - 1);
  return longest / std::max<int64_t>(sym::product(taps).range().max, 1);
}

// The length of the runs, up to `longest`. One that divides `depth` is preferred, as it leaves no
// tail, unless it is under half as long.
sym::Expr run_length(const sym::Expr& depth, int64_t longest) {
  if (!depth.is_constant()) return sym::min(depth, longest);
  if (depth.offset() <= longest) return depth;
  for (int64_t length = longest; 2 * length > longest; --length) {
    if (depth.offset() % length == 0) return length;
  }
  return sym::ceil_div(depth, sym::ceil_div(depth, longest));
}

}  // namespace

std::optional<Value> add_exact_sum(Function& function, const Op& op,
                                   const std::function<Value(Op)>& add_product) {
  const int64_t longest = op.type == DType::i32 ? longest_run(function, op) : 0;
  if (longest == 0) return std::nullopt;
  const auto from_op = [&](Op part) {
    part.origins = op.origins;
    return part;
  };
  const sym::Expr& depth = op.reduction.back();
  const sym::Expr length = run_length(depth, longest);
  const sym::Expr stride = length.is_constant() ? length : longest;
  const sym::Expr runs = sym::ceil_div(depth, stride);

  Shape shape = op.shape;
  shape.insert(shape.begin(), runs);
  Shape reduction = op.reduction;
  reduction.back() = length;
  // With one more axis a convolution is not taken for Winograd's algorithm, which rounds.
  if (reduction.size() > 1) reduction.insert(reduction.begin(), 1);
  const Shape at = tensor::output_axes(shape);
  Shape k_indices = tensor::reduction_axes(reduction);
  k_indices.back() += at[0] * stride;

  const auto as_float = [&](tensor::ScalarNode load, const sym::Expr& last_k) {
    sym::Substitution moved = tensor::at_indices({at.begin() + 1, at.end()});
    const int last = static_cast<int>(op.reduction.size()) - 1;
    for (int axis = 0; axis < last; ++axis) {
      moved[tensor::reduction_axis_name(axis)] = k_indices[axis + 1];
    }
    moved[tensor::reduction_axis_name(last)] = last_k;
    const Shape whole = function[load.source].shape;
    const Scalar element = tensor::load(function, load.source, tensor::output_axes(whole));
    load.source =
        function.add(from_op(tensor::compute_op(whole, tensor::cast(DType::f32, element))));
    load.type = DType::f32;
    for (sym::Expr& index : load.indices) index = sym::substitute(index, moved);
    for (sym::Expr& guard : load.guards) guard = sym::substitute(guard, moved);
    return load;
  };
  // Beyond K the rows are 0, so the columns' index is only clamped. With a guard they would no
  // longer be recognised as narrow weights.
  tensor::ScalarNode rows = as_float(*op.body->operands[0], k_indices.back());
  rows.guards.push_back(depth - 1 - k_indices.back());
  const Scalar term =
      tensor::make(std::move(rows)) *
      tensor::make(as_float(*op.body->operands[1], sym::min(k_indices.back(), depth - 1)));
  const Value sums =
      add_product(from_op(tensor::reduce_op(shape, tensor::Reducer::sum, reduction, term)));

  Shape indices = tensor::output_axes(op.shape);
  indices.insert(indices.begin(), tensor::reduction_axis(0, runs));
  const Scalar run = tensor::cast(DType::i32, tensor::load(function, sums, indices));
  return function.add(
      from_op(runs == 1 ? tensor::compute_op(op.shape, run)
                        : tensor::reduce_op(op.shape, tensor::Reducer::sum, {runs}, run)));
}

}  // namespace anyshape::graph
