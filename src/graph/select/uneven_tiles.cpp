#include "graph/select/uneven_tiles.h"

#include <cmath>
#include <limits>
#include <utility>

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

// The most that the energy of a tile's pixels may be on average, over that of its weakest one. The
// rounding error of an output grows with the square root of this. In ResNets, under one tile in 500
// is beyond it.
constexpr double most_energy_ratio = 16;

Scalar number(double value) { return tensor::constant(DType::f32, value); }

Value add(Function& function, const ConvolutionTiles& tiles, Op part) {
  part.origins = tiles.op.origins;
  return function.add(std::move(part));
}

}  // namespace

Value add_pixel_energies(Function& function, const ConvolutionTiles& tiles,
                         const std::vector<float>& channel_shares) {
  const Array table{DType::f32,
                    {std::ssize(channel_shares)},
                    Bytes::copy(channel_shares.data(), channel_shares.size() * sizeof(float))};
  const Value shares = add(function, tiles, tensor::constant_op(table));
  Shape shape = tiles.grid;
  for (size_t i = 0; i < shape.size(); ++i) {
    // Without tiles there is no border either, as the input may be smaller than one.
    if (tiles.is_tiled(tiles.convolution.contraction.row_axes[i])) {
      shape[i] = shape[i] * tiles.side + 2 * sym::min(shape[i], 1);
    }
  }
  const sym::Expr& channels = tiles.op.reduction[2];
  const sym::Expr channel = tensor::reduction_axis(0, channels);
  const Scalar element = tiles.input_element(tensor::output_axes(shape), channel);
  const Scalar term = element * element * tensor::load(function, shares, {channel});
  return add(function, tiles, tensor::reduce_op(shape, Reducer::sum, {channels}, term));
}

Value add_uneven_flags(Function& function, const ConvolutionTiles& tiles, Value energies) {
  const Shape shape{sym::product(tiles.grid)};
  const Shape tile = tensor::output_axes(shape);
  const int size = tiles.side + 2;
  const Shape window{size, size};
  const Shape at = tensor::reduction_axes(window);
  const Shape pixel = tiles.pixel_of(tile[0], at[0], at[1]);
  std::vector<sym::Expr> is_centre;
  for (size_t i = 0; i < pixel.size(); ++i) {
    const int axis = tiles.convolution.contraction.row_axes[i];
    if (tiles.is_tiled(axis)) {
      is_centre.insert(is_centre.end(), {pixel[i] - 1, tiles.op.shape[axis] - pixel[i]});
    }
  }
  const auto over_tile = [&](Reducer reducer, const Scalar& term) {
    const Value result = add(function, tiles, tensor::reduce_op(shape, reducer, window, term));
    return tensor::load(function, result, tile);
  };
  const Scalar total = over_tile(Reducer::sum, tensor::load(function, energies, pixel));
  const Scalar least =
      over_tile(Reducer::min, tensor::guarded_load(energies, pixel, is_centre, number(INFINITY)));
  const Scalar bound = tensor::apply(
      ScalarOp::min,
      {least * number(most_energy_ratio * size * size), number(std::numeric_limits<float>::max())});
  const Scalar is_even = tensor::apply(ScalarOp::less_equal, {total, bound});
  return add(function, tiles,
             tensor::compute_op(shape, tensor::apply(ScalarOp::bit_not, {is_even})));
}

}  // namespace anyshape::graph
