#include "graph/select/winograd_stages.h"

#include <algorithm>
#include <cmath>

#include "sym/estimate.h"
#include "target/tuning/selection.h"

namespace anyshape::graph {

using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

using Scalars = std::vector<Scalar>;

Scalar scaled(double scale, const Scalar& value) {
  return scale == 1 ? value : tensor::constant(value->type, scale) * value;
}

Scalar plus_scaled(const Scalar& base, double scale, const Scalar& value) {
  if (scale == 1) return base + value;
  if (value->type != DType::f32) {
    return scale < 0 ? base - scaled(-scale, value) : base + scaled(scale, value);
  }
  return tensor::apply(ScalarOp::multiply_add, {tensor::constant(DType::f32, scale), value, base});
}

Scalars transform_input(const WinogradPoints& points, const Scalars& d) {
  if (points.tile == 2) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  const double near = points.near;
  const double far = points.far;
  // Each is a line's product with (x² − near²)(x² − far²), or with all of that but one root.
  const auto without_root = [&](int first, double root) {
    return plus_scaled(d[first + 2], -root * root, d[first]);
  };
  const auto both_roots = [&](int first) {
    return plus_scaled(without_root(first + 2, near), -far * far, without_root(first, near));
  };
  Scalars result{both_roots(0)};
  for (const auto& [point, other] : {std::pair(near, far), std::pair(far, near)}) {
    const Scalar even = without_root(2, other);
    const Scalar odd = without_root(1, other);
    result.push_back(plus_scaled(even, point, odd));
    result.push_back(plus_scaled(even, -point, odd));
  }
  result.push_back(both_roots(1));
  return result;
}

Scalars transform_output(const WinogradPoints& points, const Scalars& m) {
  if (points.tile == 2) return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
  const double near = points.near;
  const double far = points.far;
  const Scalar near_even = m[1] + m[2];
  const Scalar near_odd = m[1] - m[2];
  const Scalar far_even = m[3] + m[4];
  const Scalar far_odd = m[3] - m[4];
  const Scalar last = scaled(points.infinity_scale, m[5]);
  return {m[0] + near_even + far_even, plus_scaled(scaled(near, near_odd), far, far_odd),
          plus_scaled(scaled(near * near, near_even), far * far, far_even),
          plus_scaled(plus_scaled(last, near * near * near, near_odd), far * far * far, far_odd)};
}

}  // namespace

std::vector<double> WinogradPoints::weight_coefficients() const {
  const std::vector<double> points =
      tile == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, near, -near, far, -far};
  const auto coefficient = [&](int row, int tap) {
    if (row == size() - 1) return tap == 2 ? 1 / infinity_scale : 0.0;
    double value = std::pow(points[row], tap);
    for (const double other : points) value /= other == points[row] ? 1 : points[row] - other;
    return value;
  };
  std::vector<double> table;
  for (int pair = 0; pair < size() * size(); ++pair) {
    for (int tap = 0; tap < 9; ++tap) {
      table.push_back(coefficient(pair / size(), tap / 3) * coefficient(pair % size(), tap % 3));
    }
  }
  return table;
}

ProductCost ProductCost::of(const target::TileOperation& operation) {
  const double share = operation.temporaries > 0 ? tuning::speed_with_separate_addition : 1;
  return {share * operation.k / operation.cost, size_of(operation.b.type)};
}

// The transformed weights are larger, and on a small image streaming them is what takes the time.
int choose_winograd_tile(const Op& op, const Convolution& convolution, const target::Target& target,
                         ProductCost direct, ProductCost transformed, int largest) {
  const double lanes = vector_lanes(target, DType::f32);
  const double inputs = sym::estimate(op.reduction[2]);
  const double outputs = sym::estimate(op.shape[convolution.contraction.column_axis]);
  const auto cycles = [&](int tile) {
    const ProductCost cost = tile == 1 ? direct : transformed;
    const double tiles = std::ceil(sym::estimate(op.shape[convolution.y]) / tile) *
                         std::ceil(sym::estimate(op.shape[convolution.x]) / tile);
    const double points = (tile + 2) * (tile + 2);
    const double products = std::max(tiles / (tuning::multiply_adds_per_cycle * lanes * cost.speed),
                                     cost.weight_bytes / tuning::streamed_bytes_per_cycle) *
                            inputs * outputs;
    const double vectors = std::ceil(inputs / lanes) + std::ceil(outputs / lanes);
    return points *
           (products + (tile > 1 ? tiles * vectors * tuning::cycles_per_transformed_vector : 0));
  };
  if (inputs < tuning::least_winograd_channel_vectors * lanes) return 1;
  int best = 1;
  for (int tile = 2; tile <= largest; tile += 2) {
    if (cycles(tile) < tuning::larger_winograd_tile_time * cycles(best)) best = tile;
  }
  return best;
}

WinogradStages::WinogradStages(tensor::Function& function, const Op& op,
                               const Convolution& convolution, const WinogradPoints& points)
    : function_(function), tiles_(op, convolution, points.tile), points_(points) {}

Shape WinogradStages::shape(int side, const sym::Expr& channels) const {
  return {sym::product(tiles_.grid), side, side, channels};
}

WinogradStages::Reader WinogradStages::reader(Value value) const {
  return [this, value](const Shape& at) { return tensor::load(function_, value, at); };
}

Value WinogradStages::add(Op op, int vector_axis) {
  op.vector_axis = vector_axis;
  op.origins = tiles_.op.origins;
  return function_.add(std::move(op));
}

WinogradStages::Reader WinogradStages::add_input_transforms(const sym::Expr& channels,
                                                            const Reader& pixels,
                                                            const Finisher& finish) {
  const Shape transformed = shape(points_.size(), channels);
  const Reader half = add_transform(transformed, 1, transform_input, pixels);
  return add_transform(transformed, 2, transform_input, half, finish);
}

Value WinogradStages::add_taps(const Scalar& weight) {
  const int column_axis = tiles_.convolution.contraction.column_axis;
  const Shape taps{3, 3, tiles_.op.reduction[2], tiles_.op.shape[column_axis]};
  const Shape tap = tensor::output_axes(taps);
  sym::Substitution place{{tensor::output_axis_name(column_axis), tap[3]}};
  for (int axis = 0; axis < 3; ++axis) place[tensor::reduction_axis_name(axis)] = tap[axis];
  return add(tensor::compute_op(taps, tensor::substitute(weight, place)), 3);
}

WinogradStages::Reader WinogradStages::transform_weights(Value taps, const Array& coefficients) {
  return [coefficient = reader(add(tensor::constant_op(coefficients))), tap = reader(taps),
          type = coefficients.type](const Shape& at) {
    Scalar sum = tensor::constant(type, 0);
    for (int i = 0; i < 9; ++i) {
      sum = tensor::apply(ScalarOp::multiply_add,
                          {coefficient({at[0], at[1], i / 3, i % 3}),
                           tensor::cast(type, tap({i / 3, i % 3, at[2], at[3]})), sum});
    }
    return sum;
  };
}

Scalar WinogradStages::add_output_transforms(const Reader& products, const Finisher& finish) {
  const Convolution& convolution = tiles_.convolution;
  const int column_axis = convolution.contraction.column_axis;
  const int tile = points_.tile;
  const Shape tiled = shape(tile, tiles_.op.shape[column_axis]);
  const Reader half =
      add_transform({tiled[0], tile, points_.size(), tiled[3]}, 1, transform_output, products);
  const Reader whole = add_transform(tiled, 2, transform_output, half, finish);

  const Shape axes = tensor::output_axes(tiles_.op.shape);
  Shape cell;
  for (const int axis : convolution.contraction.row_axes) {
    cell.push_back(tiles_.is_tiled(axis) ? sym::floor_div(axes[axis], tile) : axes[axis]);
  }
  return whole({tensor::linear_index(cell, tensor::row_major_strides(tiles_.grid)),
                sym::mod(axes[convolution.y], tile), sym::mod(axes[convolution.x], tile),
                axes[column_axis]});
}

WinogradStages::Reader WinogradStages::add_transform(const Shape& shape, int axis,
                                                     Transform transform, const Reader& read,
                                                     const Finisher& finish) {
  Shape at = tensor::output_axes(shape);
  const sym::Expr position = at[axis];
  Scalars line;
  for (int i = 0; i < points_.size(); ++i) {
    at[axis] = i;
    line.push_back(read(at));
  }
  line = transform(points_, line);
  for (int i = 0; finish && i < std::ssize(line); ++i) {
    at[axis] = i;
    line[i] = finish(line[i], at);
  }
  return reader(add(tensor::compute_op(shape, tensor::choose(position, line)), 3));
}

}  // namespace anyshape::graph
