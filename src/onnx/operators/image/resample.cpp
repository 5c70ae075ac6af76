#include "onnx/operators/image/resize.h"
#include "onnx/operators/image/sampling.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

Scalar real(double value) { return tensor::constant(DType::f32, value); }
Scalar real_size(const Expr& size) { return size_as(DType::f32, size); }

Scalar scale_of(const ResizedAxis& axis) {
  if (axis.float_scale) return tensor::cast(DType::f32, axis.float_scale);
  return real_size(axis.scale.numerator) / real_size(axis.scale.denominator);
}

/// Where the output cell `index` lies on the input's axis.
Scalar coordinate(std::string_view mode, const ResizedAxis& axis, const Expr& index) {
  const Scalar scale = scale_of(axis);
  const Scalar half = real(0.5);
  Scalar centre = (real_size(index) + half) / scale;
  const Scalar is_long = tensor::holds(axis.output - 2);
  const Scalar last = real_size(axis.input - 1);
  const Scalar steps = real_size(sym::max(axis.output - 1, 1));
  if (mode == "asymmetric") return real_size(index) / scale;
  if (mode == "half_pixel") return centre - half;
  if (mode == "tf_half_pixel_for_nn") return centre;
  if (mode == "pytorch_half_pixel") return select(is_long, centre - half, real(0));
  if (mode == "half_pixel_symmetric") {
    return centre - half + half * (real_size(axis.input) - real_size(axis.output) / scale);
  }
  if (mode == "align_corners") return real_size(index) * last / steps;
  if (mode != "tf_crop_and_resize") {
    unsupported("the coordinate_transformation_mode '{}' is not supported", mode);
  }
  const Scalar span = axis.crop_end - axis.crop_start;
  return select(is_long, axis.crop_start * last + real_size(index) * span * last / steps,
                half * (axis.crop_start + axis.crop_end) * last);
}

Scalar nearest_cell(std::string_view mode, const ResizedAxis& axis, const Scalar& place) {
  Scalar below = unary(ScalarOp::floor, place);
  Scalar above = unary(ScalarOp::ceil, place);
  if (mode.empty()) return select(less(scale_of(axis), real(1)), above, below);
  if (mode == "floor") return below;
  if (mode == "ceil") return above;
  // A value within a rounding error of a tie counts as a tie, as in ONNX Runtime.
  const Scalar excess = place - below - real(0.5);
  const double slack = 1e-6;
  if (mode == "round_prefer_floor") return select(less(real(slack), excess), above, below);
  if (mode == "round_prefer_ceil") return select(less(excess, real(-slack)), below, above);
  unsupported("the nearest_mode '{}' is not supported", mode);
}

Scalar filter(const Sampling& sampling, const Scalar& distance) {
  if (sampling.mode == "linear") return maximum(real(1) - distance, real(0));
  const auto weight = [&](bool is_near) {
    return cubic_weight(distance, is_near, sampling.cubic_coefficient);
  };
  return select(less_equal(distance, real(1)), weight(true),
                select(less(distance, real(2)), weight(false), real(0)));
}

}  // namespace

Tensor resample(Node& node, const Tensor& x, const ResizedAxis& axis, const Sampling& sampling) {
  const Shape shape = with(x.shape, axis.axis, axis.output);
  const auto place = [&](const Expr& index) {
    return coordinate(sampling.coordinates, axis, index);
  };
  const auto read = [&](const Indices& i, const Scalar& cell) {
    return gathered(node, x, i, {axis.axis}, {clamped_cell(cell, axis.input)});
  };
  if (sampling.mode == "nearest") {
    return node.builder.compute(shape, [&](const Indices& i) {
      return read(i, nearest_cell(sampling.rounding, axis, place(i[axis.axis])));
    });
  }

  // Antialiasing widens the filter by as much as the axis shrinks.
  Expr radius = sampling.mode == "linear" ? 1 : 2;
  if (sampling.antialiases) {
    const auto& [numerator, denominator] = axis.scale;
    radius = sym::max(sym::ceil_div(radius * denominator, sym::max(numerator, 1)), radius);
  }
  const auto cell = [&](const Expr& index, const Expr& tap) {
    return unary(ScalarOp::floor, place(index)) + real_size(tap + 1 - radius);
  };
  const Tensor weights = node.builder.compute({axis.output, 2 * radius}, [&](const Indices& i) {
    Scalar distance = unary(ScalarOp::abs, cell(i[0], i[1]) - place(i[0]));
    if (sampling.antialiases) distance = distance * minimum(scale_of(axis), real(1));
    Scalar weight = filter(sampling, distance);
    if (!sampling.excludes_outside) return weight;
    return select(is_within(cell(i[0], i[1]), axis.input), weight, real(0));
  });
  const Tensor totals = reduce_axes(node, weights.shape, {1}, false, Reducer::sum,
                                    [&](const Indices& i) { return weights.at(i); });
  return node.builder.reduce(
      shape, Reducer::sum, {2 * radius}, [&](const Indices& i, const Indices& r) {
        const Expr& index = i[axis.axis];
        const Scalar share = tensor::cast(x.type, weights.at({index, r[0]}) / totals.at({index}));
        // A weight of 0 is skipped, so that an axis that keeps its size does not spread a NaN to
        // its neighbours.
        const Scalar zero = number(share, 0);
        return select(equal(share, zero), zero, read(i, cell(index, r[0])) * share);
      });
}

Tensor extrapolate(Node& node, const Tensor& resized, const std::vector<ResizedAxis>& axes,
                   const Sampling& sampling) {
  return node.builder.compute(resized.shape, [&](const Indices& i) {
    Scalar is_inside = tensor::holds(0);
    for (const ResizedAxis& axis : axes) {
      if (!axis.crop_start) continue;
      const Scalar place = coordinate(sampling.coordinates, axis, i[axis.axis]);
      is_inside = both(is_inside, is_within(place, axis.input));
    }
    return select(is_inside, resized.at(i), tensor::constant(resized.type, sampling.extrapolation));
  });
}

}  // namespace anyshape::onnx
