#include "graph/select/winograd.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "graph/quantize/fixed_point.h"
#include "graph/select/filters.h"
#include "graph/select/uneven_tiles.h"
#include "graph/select/winograd_stages.h"
#include "tiles/dot_product.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

// F(4, 3)'s points. They round about four times better than ±1 and ±2, for as many multiply-adds.
constexpr double near = 0.7;
constexpr double far = 1.5;

class WinogradBuilder {
 public:
  WinogradBuilder(Function& function, const Op& op, const Convolution& convolution, int tile,
                  const target::Target& target)
      : function_(function),
        op_(op),
        target_(target),
        points_{tile, near, far},
        stages_(function, op, convolution, points_),
        inputs_(op.reduction[2]),
        outputs_(op.shape[convolution.contraction.column_axis]),
        width_(panel_width(target, outputs_)) {}

  Value build(const std::vector<float>& channel_shares, bool takes_int16) {
    const ConvolutionTiles& tiles = stages_.tiles();
    const Value energies = add_pixel_energies(function_, tiles, channel_shares);
    const Reader data = stages_.add_input_transforms(
        inputs_, [&](const Shape& at) { return tiles.tile_element(at); });
    const Value taps = stages_.add_taps(tiles.convolution.contraction.columns);
    const Scalar product = add_products(data, add_weights(taps), takes_int16);
    const Reader is_uneven = stages_.reader(add_uneven_flags(function_, tiles, energies));
    const Reader direct = stages_.reader(add_direct_sums(taps));
    const Scalar element = stages_.add_output_transforms(
        [&](const Shape& at) { return tensor::substitute(product, tensor::at_indices(at)); },
        [&](const Scalar& value, const Shape& at) {
          return tensor::select(is_uneven({at[0]}), direct(at), value);
        });
    return stages_.add(tensor::compute_op(op_.shape, element));
  }

 private:
  using Reader = WinogradStages::Reader;

  Reader add_weights(Value taps) {
    const int size = points_.size();
    std::vector<float> table;
    for (const double each : points_.weight_coefficients())
      table.push_back(static_cast<float>(each));
    const Reader weight = stages_.transform_weights(
        taps, {DType::f32, {size, size, 3, 3}, Bytes::copy(table.data(), table.size() * 4)});
    const Shape shape{size, size, inputs_, outputs_};
    return stages_.reader(
        stages_.add(tensor::compute_op(shape, weight(tensor::output_axes(shape)))));
  }

  // Gives their element.
  Scalar add_products(const Reader& data, const Reader& weights, bool takes_int16) {
    const Shape shape = stages_.shape(points_.size(), outputs_);
    const Shape at = tensor::output_axes(shape);
    const sym::Expr channel = tensor::reduction_axis(0, inputs_);
    const Contraction contraction{data({at[0], at[1], at[2], channel}),
                                  weights({at[1], at[2], channel, at[3]}),
                                  3,
                                  {0},
                                  {1, 2}};
    Op sums = sum_of(shape, {inputs_}, contraction);
    if (takes_int16) return add_int16_sums(function_, sums, contraction, target_);
    return stages_.reader(pack_contraction(function_, std::move(sums), contraction, width_))(at);
  }

  Value add_direct_sums(Value taps) {
    const Shape shape = stages_.shape(points_.tile, outputs_);
    const Shape at = tensor::output_axes(shape);
    const Shape tap = tensor::reduction_axes(op_.reduction);
    const Contraction contraction{
        stages_.tiles().tile_element({at[0], at[1] + tap[0], at[2] + tap[1], tap[2]}),
        stages_.reader(taps)({tap[0], tap[1], tap[2], at[3]}),
        3,
        {0, 1, 2}};
    return pack_contraction(function_, sum_of(shape, op_.reduction, contraction), contraction,
                            width_);
  }

  Op sum_of(const Shape& shape, const Shape& reduction, const Contraction& contraction) const {
    Op sums = tensor::reduce_op(shape, tensor::Reducer::sum, reduction,
                                contraction.rows * contraction.columns);
    sums.origins = op_.origins;
    return sums;
  }

  Function& function_;
  const Op& op_;
  const target::Target& target_;
  WinogradPoints points_;
  WinogradStages stages_;
  sym::Expr inputs_;
  sym::Expr outputs_;
  int64_t width_;
};

}  // namespace

std::optional<Value> add_winograd(Function& function, const Op& op, const target::Target& target,
                                  bool fast_precision) {
  const auto convolution = match_convolution(op);
  if (!convolution) return std::nullopt;
  const bool takes_int16 =
      fast_precision && int16_pays(function, op, convolution->contraction, target);
  const ProductCost cost =
      takes_int16 ? ProductCost::of(*tiles::find_int16_operation(target)) : ProductCost();
  const int tile = choose_winograd_tile(op, *convolution, target, cost, cost);
  if (tile == 1) return std::nullopt;
  const auto filters = read_filters(function, op, convolution->contraction);
  if (!filters || !look_learned(*filters)) return std::nullopt;
  return WinogradBuilder(function, op, *convolution, tile, target)
      .build(channel_shares(*filters), takes_int16);
}

std::optional<DirectPath> direct_path_of(const Op& op) {
  if (!is_transform(op) || op.body->operands[0]->op != ScalarOp::select) return std::nullopt;
  const std::vector<Scalar>& parts = op.body->operands[0]->operands;
  return DirectPath{parts[0], parts[1]->source};
}

bool is_transform(const Op& op) {
  return is_elementwise(op) && op.vector_axis == 3 && op.rank() == 4 &&
         op.body->op == ScalarOp::choose && op.shape[1].is_constant() &&
         op.shape[2].is_constant() && !uses_axis(tensor::index_value(op.body->indices[0]), 3);
}

bool is_first_output_transform(const Op& op) {
  return is_transform(op) && op.shape[1] + 2 == op.shape[2];
}

bool reads_transform(const Function& function, const Op& op) {
  return std::any_of(op.operands.begin(), op.operands.end(),
                     [&](Value operand) { return is_transform(function[operand]); });
}

}  // namespace anyshape::graph
