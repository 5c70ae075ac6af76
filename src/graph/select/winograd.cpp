// Winograd's F(m, 3): an m × m tile of a 3×3 convolution from (m + 2)² products for each pair of
// channels instead of 9 m². Polynomials are multiplied by their values at 0, ±p…, and infinity.

#include "graph/select/winograd.h"

#include <algorithm>
#include <cmath>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/select/convolution_tiles.h"
#include "graph/select/filters.h"
#include "graph/select/uneven_tiles.h"
#include "sym/estimate.h"
#include "target/tuning/selection.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

using Scalars = std::vector<Scalar>;

// F(4, 3)'s points. They round about four times better than ±1 and ±2, for as many multiply-adds.
constexpr double near = 0.7;
constexpr double far = 1.5;

Scalar number(double value) { return tensor::constant(DType::f32, value); }

Scalar plus_scaled(const Scalar& base, double scale, const Scalar& value) {
  return tensor::apply(ScalarOp::multiply_add, {number(scale), value, base});
}

Scalars transform_input(const Scalars& d) {
  if (d.size() == 4) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  const auto both_roots = [&](int first) {
    return plus_scaled(plus_scaled(d[first + 4], -(near * near + far * far), d[first + 2]),
                       near * near * far * far, d[first]);
  };
  Scalars result{both_roots(0)};
  for (const auto& [point, other] : {std::pair(near, far), std::pair(far, near)}) {
    const Scalar even = plus_scaled(d[4], -other * other, d[2]);
    const Scalar odd = plus_scaled(d[3], -other * other, d[1]);
    result.push_back(plus_scaled(even, point, odd));
    result.push_back(plus_scaled(even, -point, odd));
  }
  result.push_back(both_roots(1));
  return result;
}

Scalars transform_output(const Scalars& m) {
  if (m.size() == 4) return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
  const Scalar near_even = m[1] + m[2];
  const Scalar near_odd = m[1] - m[2];
  const Scalar far_even = m[3] + m[4];
  const Scalar far_odd = m[3] - m[4];
  return {m[0] + near_even + far_even, plus_scaled(number(near) * near_odd, far, far_odd),
          plus_scaled(number(near * near) * near_even, far * far, far_even),
          plus_scaled(plus_scaled(m[5], near * near * near, near_odd), far * far * far, far_odd)};
}

// What weight (y, x) adds to the transformed weight (a, b), as a constant [a, b, y, x].
Array weight_coefficients(int tile) {
  const std::vector<double> points =
      tile == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, near, -near, far, -far};
  const int size = tile + 2;
  const auto coefficient = [&](int row, int tap) {
    if (row == size - 1) return tap == 2 ? 1.0 : 0.0;
    double value = std::pow(points[row], tap);
    for (const double other : points) value /= other == points[row] ? 1 : points[row] - other;
    return value;
  };
  std::vector<float> table;
  for (int pair = 0; pair < size * size; ++pair) {
    for (int tap = 0; tap < 9; ++tap) {
      table.push_back(static_cast<float>(coefficient(pair / size, tap / 3) *
                                         coefficient(pair % size, tap % 3)));
    }
  }
  return {DType::f32, {size, size, 3, 3}, Bytes::copy(table.data(), table.size() * sizeof(float))};
}

// The tile size with the fewest estimated cycles for one image, 1 standing for the direct way. The
// transformed weights are larger, and on a small image streaming them is what takes the time.
int choose_tile(const Op& op, const Convolution& convolution, const target::Target& target) {
  const double lanes = vector_lanes(target, DType::f32);
  const double inputs = sym::estimate(op.reduction[2]);
  const double outputs = sym::estimate(op.shape[convolution.contraction.column_axis]);
  const auto cycles = [&](int tile) {
    const double tiles = std::ceil(sym::estimate(op.shape[convolution.y]) / tile) *
                         std::ceil(sym::estimate(op.shape[convolution.x]) / tile);
    const double points = (tile + 2) * (tile + 2);
    const double products = std::max(tiles / (tuning::multiply_adds_per_cycle * lanes),
                                     1 / tuning::streamed_weights_per_cycle) *
                            inputs * outputs;
    const double vectors = std::ceil(inputs / lanes) + std::ceil(outputs / lanes);
    return points *
           (products + (tile > 1 ? tiles * vectors * tuning::cycles_per_transformed_vector : 0));
  };
  if (inputs < tuning::least_winograd_channel_vectors * lanes) return 1;
  int best = 1;
  for (const int tile : {2, 4}) {
    if (cycles(tile) < tuning::larger_winograd_tile_time * cycles(best)) best = tile;
  }
  return best;
}

class WinogradBuilder {
 public:
  WinogradBuilder(Function& function, const Op& op, const Convolution& convolution, int tile)
      : function_(function),
        op_(op),
        convolution_(convolution),
        tiles_(op, convolution, tile),
        tile_(tile),
        size_(tile + 2) {}

  Value build(const target::Target& target, const std::vector<float>& channel_shares) {
    const sym::Expr tiles = sym::product(tiles_.grid);
    const sym::Expr inputs = op_.reduction[2];
    const int column_axis = convolution_.contraction.column_axis;
    const sym::Expr outputs = op_.shape[column_axis];

    const int64_t width = panel_width(target, outputs);

    const Value energies = add_pixel_energies(function_, tiles_, channel_shares);
    const Value half = add_transform({tiles, size_, size_, inputs}, 1, transform_input,
                                     [&](const Shape& at) { return tiles_.tile_element(at); });
    const Value data = add_transform({tiles, size_, size_, inputs}, 2, transform_input, of(half));
    const Value taps = add_taps(inputs, outputs);
    const Value weights = add_weights(taps);

    const Shape shape{tiles, size_, size_, outputs};
    const Shape at = tensor::output_axes(shape);
    const sym::Expr channel = tensor::reduction_axis(0, inputs);
    Op products = tensor::reduce_op(
        shape, tensor::Reducer::sum, {inputs},
        of(data)({at[0], at[1], at[2], channel}) * of(weights)({at[1], at[2], channel, at[3]}));
    products.origins = op_.origins;
    const Contraction contraction{
        products.body->operands[0], products.body->operands[1], 3, {0}, {1, 2}};
    Value result = pack_contraction(function_, std::move(products), contraction, width);
    result = add_transform({tiles, tile_, size_, outputs}, 1, transform_output, of(result));
    const Shape tiled{tiles, tile_, tile_, outputs};
    const Value is_uneven = add_uneven_flags(function_, tiles_, energies);
    const Value direct = add_direct_sums(tiled, taps, width);
    const Shape output = tensor::output_axes(tiled);
    const auto transform_or_direct = [&](const Scalars& line) {
      Scalars row = transform_output(line);
      for (int x = 0; x < tile_; ++x) {
        row[x] = tensor::select(of(is_uneven)({output[0]}),
                                of(direct)({output[0], output[1], x, output[3]}), row[x]);
      }
      return row;
    };
    result = add_transform(tiled, 2, transform_or_direct, of(result));

    const Shape axes = tensor::output_axes(op_.shape);
    Shape cell;
    for (const int axis : convolution_.contraction.row_axes) {
      cell.push_back(tiles_.is_tiled(axis) ? sym::floor_div(axes[axis], tile_) : axes[axis]);
    }
    const Shape place{tensor::linear_index(cell, tensor::row_major_strides(tiles_.grid)),
                      sym::mod(axes[convolution_.y], tile_), sym::mod(axes[convolution_.x], tile_),
                      axes[column_axis]};
    return add(tensor::compute_op(op_.shape, of(result)(place)), -1);
  }

 private:
  using Reader = std::function<Scalar(const Shape&)>;

  Reader of(Value value) const {
    return [this, value](const Shape& at) { return tensor::load(function_, value, at); };
  }

  Value add(Op op, int vector_axis) {
    op.vector_axis = vector_axis;
    op.origins = op_.origins;
    return function_.add(std::move(op));
  }

  Value add_transform(const Shape& shape, int axis,
                      const std::function<Scalars(const Scalars&)>& transform, const Reader& read) {
    Shape at = tensor::output_axes(shape);
    const sym::Expr position = at[axis];
    Scalars line;
    for (int i = 0; i < size_; ++i) {
      at[axis] = i;
      line.push_back(read(at));
    }
    return add(tensor::compute_op(shape, tensor::choose(position, transform(line))), 3);
  }

  Value add_direct_sums(const Shape& shape, Value taps, int64_t width) {
    const Shape at = tensor::output_axes(shape);
    const Shape tap = tensor::reduction_axes(op_.reduction);
    const Contraction contraction{
        tiles_.tile_element({at[0], at[1] + tap[0], at[2] + tap[1], tap[2]}),
        of(taps)({tap[0], tap[1], tap[2], at[3]}),
        3,
        {0, 1, 2}};
    Op sums = tensor::reduce_op(shape, tensor::Reducer::sum, op_.reduction,
                                contraction.rows * contraction.columns);
    sums.origins = op_.origins;
    return pack_contraction(function_, std::move(sums), contraction, width);
  }

  // A copy of the weights with the output channels innermost.
  Value add_taps(const sym::Expr& inputs, const sym::Expr& outputs) {
    const Shape taps_shape{3, 3, inputs, outputs};
    const Shape tap = tensor::output_axes(taps_shape);
    sym::Substitution place{
        {tensor::output_axis_name(convolution_.contraction.column_axis), tap[3]}};
    for (int axis = 0; axis < 3; ++axis) place[tensor::reduction_axis_name(axis)] = tap[axis];
    return add(
        tensor::compute_op(taps_shape, tensor::substitute(convolution_.contraction.columns, place)),
        3);
  }

  // [a, b, input channel, output channel]
  Value add_weights(Value taps) {
    const Value coefficients = add(tensor::constant_op(weight_coefficients(tile_)), -1);

    const Shape shape{size_, size_, function_[taps].shape[2], function_[taps].shape[3]};
    const Shape at = tensor::output_axes(shape);
    Scalar sum = number(0);
    for (int i = 0; i < 9; ++i) {
      sum = tensor::apply(ScalarOp::multiply_add, {of(coefficients)({at[0], at[1], i / 3, i % 3}),
                                                   of(taps)({i / 3, i % 3, at[2], at[3]}), sum});
    }
    return add(tensor::compute_op(shape, sum), -1);
  }

  Function& function_;
  const Op& op_;
  const Convolution& convolution_;
  ConvolutionTiles tiles_;
  int tile_;
  int size_;
};

}  // namespace

std::optional<Value> add_winograd(Function& function, const Op& op, const target::Target& target) {
  const auto convolution = match_convolution(op);
  if (!convolution) return std::nullopt;
  const int tile = choose_tile(op, *convolution, target);
  if (tile == 1) return std::nullopt;
  const auto filters = read_filters(function, op, convolution->contraction);
  if (!filters || !look_learned(*filters)) return std::nullopt;
  return WinogradBuilder(function, op, *convolution, tile).build(target, channel_shares(*filters));
}

std::optional<DirectPath> direct_path_of(const Op& op) {
  if (!is_transform(op) || op.body->operands[0]->op != ScalarOp::select) return std::nullopt;
  const Scalars& parts = op.body->operands[0]->operands;
  return DirectPath{parts[0], parts[1]->source};
}

bool is_transform(const Op& op) {
  return is_elementwise(op) && op.vector_axis == 3 && op.rank() == 4 &&
         op.body->op == ScalarOp::choose && op.shape[1].is_constant() &&
         op.shape[2].is_constant() && !uses_axis(tensor::index_value(op.body->indices[0]), 3);
}

bool reads_transform(const Function& function, const Op& op) {
  return std::any_of(op.operands.begin(), op.operands.end(),
                     [&](Value operand) { return is_transform(function[operand]); });
}

}  // namespace anyshape::graph
