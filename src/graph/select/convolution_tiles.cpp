#include "graph/select/convolution_tiles.h"

#include <algorithm>
#include <vector>

#include "graph/analysis/access.h"
#include "sym/prove.h"

namespace anyshape::graph {

using tensor::Op;
using tensor::Scalar;
using tensor::Shape;

namespace {

// The output axis that enters the rows' indices only in a sum with reduction axis `tap`, or −1.
int sliding_axis(const Contraction& contraction, int tap) {
  std::vector<sym::Expr> exprs = contraction.rows->indices;
  exprs.insert(exprs.end(), contraction.rows->guards.begin(), contraction.rows->guards.end());
  for (const int axis : contraction.row_axes) {
    const bool slides = std::all_of(exprs.begin(), exprs.end(), [&](const sym::Expr& expr) {
      const auto stride = sym::stride_of(expr, tensor::output_axis_name(axis));
      return stride && stride == sym::stride_of(expr, tensor::reduction_axis_name(tap));
    });
    if (slides && uses_axis(contraction.rows, axis)) return axis;
  }
  return -1;
}

}  // namespace

std::optional<Convolution> match_convolution(const Op& op) {
  const auto contraction = match_product(op);
  if (!contraction || !contraction->batch_axes.empty() || op.reduction.size() != 3 ||
      op.reduction[0] != 3 || op.reduction[1] != 3 || contraction->rows->bits != 0) {
    return std::nullopt;
  }
  Convolution result{*contraction, sliding_axis(*contraction, 0), sliding_axis(*contraction, 1)};
  if (result.y < 0 || result.x <= result.y) return std::nullopt;
  return result;
}

ConvolutionTiles::ConvolutionTiles(const Op& op, const Convolution& convolution, int side)
    : op(op), convolution(convolution), side(side) {
  for (const int axis : convolution.contraction.row_axes) {
    grid.push_back(is_tiled(axis) ? sym::ceil_div(op.shape[axis], side) : op.shape[axis]);
  }
}

Shape ConvolutionTiles::pixel_of(const sym::Expr& tile, const sym::Expr& row,
                                 const sym::Expr& column) const {
  Shape pixel = tensor::delinearize(tile, grid);
  for (size_t i = 0; i < pixel.size(); ++i) {
    const int axis = convolution.contraction.row_axes[i];
    if (is_tiled(axis)) pixel[i] = pixel[i] * side + (axis == convolution.y ? row : column);
  }
  return pixel;
}

Scalar ConvolutionTiles::tile_element(const Shape& at) const {
  return input_element(pixel_of(at[0], at[1], at[2]), at[3]);
}

Scalar ConvolutionTiles::input_element(const Shape& pixel, const sym::Expr& channel) const {
  sym::Substitution place{{tensor::reduction_axis_name(0), 0},
                          {tensor::reduction_axis_name(1), 0},
                          {tensor::reduction_axis_name(2), channel}};
  tensor::ScalarNode element = *convolution.contraction.rows;
  std::vector<sym::Expr> inside;
  for (size_t i = 0; i < pixel.size(); ++i) {
    const int axis = convolution.contraction.row_axes[i];
    const sym::Expr& position = pixel[i];
    if (is_tiled(axis)) {
      const sym::Expr slid = tensor::output_axis(axis, op.shape[axis]) +
                             tensor::reduction_axis(axis == convolution.y ? 0 : 1, 3);
      // A guard of the convolution's own may already end the input there.
      const bool covered =
          std::any_of(element.guards.begin(), element.guards.end(), [&](const sym::Expr& guard) {
            return sym::proves_nonnegative(op.shape[axis] + 1 - slid - guard);
          });
      if (!covered) inside.push_back(op.shape[axis] + 1 - position);
    }
    place[tensor::output_axis_name(axis)] = position;
  }
  for (sym::Expr& index : element.indices) index = sym::substitute(index, place);
  for (sym::Expr& guard : element.guards) guard = sym::substitute(guard, place);
  element.guards.insert(element.guards.end(), inside.begin(), inside.end());
  return tensor::make(std::move(element));
}

}  // namespace anyshape::graph
