// Grids of coordinates that run from −1 to 1 across an image, the last axis first.

#include "onnx/operators/image/sampling.h"

namespace anyshape::onnx {
namespace {

/// The cell that `cell` mirrors, about the centres of the end cells or else their outer edges.
Scalar reflected(const Scalar& cell, const Expr& extent, bool aligns_corners) {
  const Scalar period =
      size_as(cell->type, aligns_corners ? sym::max(2 * extent - 2, 1) : 2 * extent);
  const Scalar periods = unary(ScalarOp::floor, (cell + number(cell, 0.5)) / period);
  const Scalar place = cell - periods * period;
  return minimum(place, period - number(cell, aligns_corners ? 0 : 1) - place);
}

Taps taps_for(std::string_view mode, const Scalar& place) {
  if (mode == "nearest") return {{unary(ScalarOp::round, place), number(place, 1)}};
  if (mode == "linear" || mode == "bilinear") return linear_taps(place);
  if (mode == "cubic" || mode == "bicubic") return cubic_taps(place, -0.75);
  unsupported("the mode '{}' is not supported", mode);
}

void grid_sample(Node& node) {
  const std::string_view mode = node.text("mode", "linear");
  const std::string_view padding = node.text("padding_mode", "zeros");
  const bool aligns_corners = node.flag("align_corners");
  const Tensor x = mode == "nearest" ? node.input(0) : node.float_input(0);
  const Tensor grid = node.float_input(1);
  require_least_rank(x, 3, "its input");
  require_rank(grid, x.rank(), "its grid");
  const int axes = x.rank() - 2;
  if (axes > 3) unsupported("images of {} axes are not supported", axes);
  node.facts.require_equal(grid.shape[0], x.shape[0], {"it has {} grids for {} images"});
  node.facts.require_equal(grid.shape.back(), axes, {"its grid has {} coordinates for {} axes"});
  require_cells(node, x);

  const auto taps_along = [&](const Scalar& coordinate, const Expr& extent) {
    const Scalar one = number(coordinate, 1);
    const Scalar stretched =
        (coordinate + one) * size_as(grid.type, extent - (aligns_corners ? 1 : 0));
    Taps taps = taps_for(mode, (aligns_corners ? stretched : stretched - one) * number(one, 0.5));
    if (padding == "zeros") return with_zeros_outside(std::move(taps), extent);
    if (padding == "border") return taps;
    if (padding != "reflection") unsupported("the padding_mode '{}' is not supported", padding);
    for (Tap& tap : taps) tap.cell = reflected(tap.cell, extent, aligns_corners);
    return taps;
  };
  const Shape shape = join(part(x.shape, 0, 2), part(grid.shape, 1, axes + 1));
  node.produce(node.builder.compute(shape, [&](const Indices& i) {
    std::vector<Taps> taps;
    for (int axis = 0; axis < axes; ++axis) {
      const Scalar coordinate = grid.at(join(join({i[0]}, part(i, 2)), {axes - 1 - axis}));
      taps.push_back(taps_along(coordinate, x.shape[axis + 2]));
    }
    return sample_image(x, i[0], i[1], taps);
  }));
}

void affine_grid(Node& node) {
  const Tensor theta = node.float_input(0);
  const Shape size = node.sizes_input(1, "its size");
  const bool aligns_corners = node.flag("align_corners");
  if (size.size() != 4 && size.size() != 5) invalid("its size has {} entries", size.size());
  Shape extents = part(size, 2);
  const int axes = static_cast<int>(extents.size());
  require_rank(theta, 3, "its matrices");
  const Reason reason{"its matrices are {} by {}, for {} axes",
                      {theta.shape[1], theta.shape[2], axes}};
  node.facts.require_equal(theta.shape[1], axes, reason);
  node.facts.require_equal(theta.shape[2], axes + 1, reason);
  node.facts.require_equal(theta.shape[0], size[0], {"it has {} matrices for {} images"});
  for (Expr& extent : extents) {
    extent = node.builder.require_extent(extent, {"it has a size of {}", {extent}});
  }
  const Shape shape = join(join({theta.shape[0]}, extents), {axes});
  node.produce(node.builder.compute(shape, [&](const Indices& i) {
    Scalar sum = theta.at({i[0], i.back(), axes});
    for (int axis = 0; axis < axes; ++axis) {
      const Expr span = aligns_corners ? sym::max(extents[axis] - 1, 1) : extents[axis];
      const Expr offset = 2 * i[axis + 1] + (aligns_corners ? 0 : 1) - span;
      const Scalar coordinate = size_as(theta.type, offset) / size_as(theta.type, span);
      sum = sum + theta.at({i[0], i.back(), axes - 1 - axis}) * coordinate;
    }
    return sum;
  }));
}

}  // namespace

Operators grid_operators() { return {{"AffineGrid", affine_grid}, {"GridSample", grid_sample}}; }

}  // namespace anyshape::onnx
