// Resize and Upsample. Source coordinates are exact fractions of the sizes, so that no rounding
// moves a sample across a cell and the indices stay symbolic.

#include <cmath>

#include "onnx/operators/common.h"
#include "onnx/symbolic.h"
#include "tensor/arithmetic.h"

namespace anyshape::onnx {
namespace {

struct ResizedAxis {
  int axis = 0;
  Expr input;
  Expr output;
  Fraction scale;
};

/// The simple fraction that a float stands for, where a product with it in float arithmetic floors
/// to the same whole numbers; otherwise the float's exact value.
Fraction scale_fraction(double scale) {
  if (std::isnan(scale) || scale <= 0) invalid("it has a scale of {}", scale);
  if (scale < 0x1p-16 || scale > 0x1p16) unsupported("a scale of {} is not supported", scale);
  for (int64_t denominator = 1; denominator <= 1000; ++denominator) {
    const double numerator = std::round(scale * static_cast<double>(denominator));
    const double ratio = numerator / static_cast<double>(denominator);
    if (static_cast<float>(ratio) == scale && ratio - scale <= ratio * 0x1p-25) {
      return {static_cast<int64_t>(numerator), denominator};
    }
  }
  int64_t denominator = 1;
  for (; scale != std::floor(scale); scale *= 2) denominator *= 2;
  return {static_cast<int64_t>(scale), denominator};
}

std::vector<Fraction> scales_input(Node& node, int position) {
  const Tensor source = node.float_input(position);
  const auto elements = node.builder.elements(source);
  if (!elements) node.refuse_unknown(source, "its scales");
  std::vector<Fraction> scales;
  for (const Scalar& element : *elements) {
    const auto scale = element->op == ScalarOp::constant
                           ? scale_fraction(tensor::to_double(element->type, element->bits))
                           : as_fraction(element, node.facts);
    if (!scale) node.refuse_unknown(source, "its scales");
    node.facts.require(scale->numerator - 1, {"it has a scale that is not positive"});
    const auto whole = sym::exact_div(scale->numerator, scale->denominator);
    scales.push_back(whole ? Fraction{*whole} : *scale);
  }
  return scales;
}

ResizedAxis by_size(Node& node, const Tensor& x, int axis, const Expr& size) {
  const Expr& input = x.shape[axis];
  if (size == input) return {axis, input, size, {1}};
  const Reason reason{"it cannot resize an axis from {} to {}", {input, size}};
  node.facts.require(input - 1, reason);
  node.facts.require(size - 1, reason);
  if (const auto factor = sym::exact_div(size, input)) return {axis, input, size, {*factor}};
  return {axis, input, size, {size, input}};
}

/// Where the output cell `index` lies on the input's axis.
Fraction coordinate(std::string_view mode, const ResizedAxis& axis, const Expr& index) {
  const Expr& p = axis.scale.numerator;
  const Expr& q = axis.scale.denominator;
  const Expr centre = (2 * index + 1) * q;
  if (mode == "asymmetric") return {index * q, p};
  if (mode == "half_pixel") return {centre - p, 2 * p};
  if (mode == "tf_half_pixel_for_nn") return {centre, 2 * p};
  if (mode == "pytorch_half_pixel")
    return {(centre - p) * sym::select(axis.output - 2, 1, 0), 2 * p};
  if (mode == "half_pixel_symmetric") return {centre - p + axis.input * p - axis.output * q, 2 * p};
  if (mode == "align_corners") return {index * (axis.input - 1), sym::max(axis.output - 1, 1)};
  unsupported("the coordinate_transformation_mode '{}' is not supported", mode);
}

Expr nearest_cell(std::string_view mode, const Fraction& place) {
  const auto& [numerator, denominator] = place;
  if (mode == "floor") return sym::floor_div(numerator, denominator);
  if (mode == "ceil") return sym::ceil_div(numerator, denominator);
  const Expr above = 2 * numerator + denominator;
  if (mode == "round_prefer_floor") return sym::floor_div(above - 1, 2 * denominator);
  if (mode == "round_prefer_ceil") return sym::floor_div(above, 2 * denominator);
  unsupported("the nearest_mode '{}' is not supported", mode);
}

Expr clamp_cell(const Expr& cell, const ResizedAxis& axis) {
  return sym::min(sym::max(cell, 0), axis.input - 1);
}

struct Sampling {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  /// Empty before opset 11, which floors when it enlarges and takes the ceiling when it shrinks.
  std::string_view rounding;
  float cubic_coefficient = -0.75F;
  bool excludes_outside = false;
};

/// Keys' kernel at `distance`, which is at most 1 if `is_near` and otherwise between 1 and 2.
Scalar cubic_weight(const Scalar& distance, bool is_near, double a) {
  const auto c = [&](double value) { return number(distance, value); };
  if (is_near) return (c(a + 2) * distance - c(a + 3)) * distance * distance + c(1);
  return ((c(a) * distance - c(5 * a)) * distance + c(8 * a)) * distance - c(4 * a);
}

Tensor interpolate(Node& node, const Tensor& x, const ResizedAxis& axis, const Sampling& sampling) {
  return node.builder.compute(with(x.shape, axis.axis, axis.output), [&](const Indices& i) {
    const Fraction place = coordinate(sampling.coordinates, axis, i[axis.axis]);
    const Expr cell = sym::floor_div(place.numerator, place.denominator);
    const Scalar t = size_as(x.type, sym::mod(place.numerator, place.denominator)) /
                     size_as(x.type, place.denominator);
    const auto tap = [&](int offset) {
      return x.at(with(i, axis.axis, clamp_cell(cell + offset, axis)));
    };
    if (sampling.mode == "linear") return tap(0) * (number(t, 1) - t) + tap(1) * t;

    Scalar sum = number(t, 0);
    Scalar total_weight = number(t, 0);
    for (int offset = -1; offset <= 2; ++offset) {
      const Scalar distance = offset <= 0 ? t - number(t, offset) : number(t, offset) - t;
      Scalar weight =
          cubic_weight(distance, offset == 0 || offset == 1, sampling.cubic_coefficient);
      if (sampling.excludes_outside) {
        const Scalar is_inside =
            both(tensor::holds(cell + offset), tensor::holds(axis.input - 1 - cell - offset));
        weight = select(is_inside, weight, number(t, 0));
      }
      sum = sum + tap(offset) * weight;
      total_weight = total_weight + weight;
    }
    return sampling.excludes_outside ? sum / total_weight : sum;
  });
}

Tensor sample(Node& node, Tensor x, std::vector<ResizedAxis> axes, const Sampling& sampling) {
  std::erase_if(
      axes, [](const ResizedAxis& axis) { return axis.scale.numerator == axis.scale.denominator; });
  if (sampling.mode == "linear" || sampling.mode == "cubic") {
    if (!is_float(x.type)) unsupported("only the mode 'nearest' is supported on integers");
    for (const ResizedAxis& axis : axes) x = interpolate(node, x, axis, sampling);
    return x;
  }
  if (sampling.mode != "nearest") unsupported("the mode '{}' is not supported", sampling.mode);
  Shape shape = x.shape;
  for (const ResizedAxis& axis : axes) shape[axis.axis] = axis.output;
  return node.builder.compute(shape, [&](Indices i) {
    for (const ResizedAxis& axis : axes) {
      const Fraction place = coordinate(sampling.coordinates, axis, i[axis.axis]);
      const Expr cell = sampling.rounding.empty()
                            ? sym::select(axis.scale.numerator - axis.scale.denominator,
                                          nearest_cell("floor", place), nearest_cell("ceil", place))
                            : nearest_cell(sampling.rounding, place);
      i[axis.axis] = clamp_cell(cell, axis);
    }
    return x.at(i);
  });
}

std::vector<ResizedAxis> by_scales(const Tensor& x, const std::vector<int>& axes,
                                   const std::vector<Fraction>& scales) {
  if (scales.size() != axes.size())
    invalid("it has {} scales for {} axes", scales.size(), axes.size());
  std::vector<ResizedAxis> resized;
  resized.reserve(axes.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    const Expr& input = x.shape[axes[k]];
    const Expr output = sym::floor_div(input * scales[k].numerator, scales[k].denominator);
    resized.push_back({axes[k], input, output, scales[k]});
  }
  return resized;
}

void upsample(Node& node) {
  const Tensor x = node.input(0);
  std::vector<Fraction> scales;
  for (const float scale : node.reals("scales")) scales.push_back(scale_fraction(scale));
  if (node.opset >= 9) scales = scales_input(node, 1);
  node.produce(sample(node, x, by_scales(x, axis_range(0, x.rank()), scales),
                      {node.text("mode", "nearest")}));
}

void resize(Node& node) {
  if (node.opset < 11) return upsample(node);
  const Tensor x = node.input(0);
  const Sampling sampling{node.text("mode", "nearest"),
                          node.text("coordinate_transformation_mode", "half_pixel"),
                          node.text("nearest_mode", "round_prefer_floor"),
                          node.real("cubic_coeff_a", -0.75F), node.flag("exclude_outside")};
  node.ignore("extrapolation_value");
  if (node.flag("antialias")) unsupported("antialias is not supported");
  if (sampling.coordinates == "tf_crop_and_resize") unsupported("cropping is not supported");
  const std::string_view policy = node.text("keep_aspect_ratio_policy", "stretch");
  const std::vector<int> axes =
      node.has("axes") ? normalize_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  if (!node.has_input(3) || node.input(3).shape == Shape{0}) {
    return node.produce(sample(node, x, by_scales(x, axes, scales_input(node, 2)), sampling));
  }
  if (policy != "stretch")
    unsupported("the keep_aspect_ratio_policy '{}' is not supported", policy);
  const Shape sizes = node.sizes_input(3, "its sizes");
  if (sizes.size() != axes.size())
    invalid("it has {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<ResizedAxis> resized;
  resized.reserve(axes.size());
  for (size_t k = 0; k < axes.size(); ++k) resized.push_back(by_size(node, x, axes[k], sizes[k]));
  node.produce(sample(node, x, resized, sampling));
}

}  // namespace

Operators resize_operators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace anyshape::onnx
