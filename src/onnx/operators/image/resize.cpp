// Resize and Upsample. Where the scales are exact fractions, so are the source coordinates, so that
// no rounding moves a sample across a cell and the indices stay symbolic. A scale such as 1.3, or
// one from data, gives the sizes and coordinates that float arithmetic does.

#include "onnx/operators/image/resize.h"

#include <cmath>

#include "onnx/operators/image/sampling.h"
#include "onnx/operators/math/cast.h"
#include "tensor/arithmetic.h"

namespace anyshape::onnx {
namespace {

/// Up to here a float holds every whole number.
constexpr int64_t most_exact_float = 1 << 24;
/// Scales with such a denominator, as 0.5 and 1.25, multiply a size without rounding.
constexpr int64_t most_exact_denominator = 256;

/// The float's exact value.
Fraction exact_fraction(double scale) {
  if (std::isnan(scale) || scale <= 0) invalid("it has a scale of {}", scale);
  if (scale < 0x1p-16 || scale > 0x1p16) unsupported("a scale of {} is not supported", scale);
  int64_t denominator = 1;
  for (; scale != std::floor(scale); scale *= 2) denominator *= 2;
  return {static_cast<int64_t>(scale), denominator};
}

/// ⌊`size` × `scale`⌋ with the product rounded to a float, so that 640 × 1.3 gives 832 although the
/// float 1.3 is less than 1.3. A product rounds up to an integer from half an ULP below it, and
/// that ULP doubles with each bit beyond 24 that the exact product has.
Expr floor_of_float_product(const Expr& size, const Fraction& scale) {
  const int64_t numerator = scale.numerator.offset();
  const int64_t denominator = scale.denominator.offset();
  Expr half_unit;
  for (int64_t half = 1; half < denominator; half *= 2) {
    const int64_t least_size = (half * most_exact_float + numerator - 1) / numerator;
    if (least_size > most_exact_float) break;
    half_unit = sym::select(size - least_size, half, half_unit);
  }
  return sym::floor_div(size * numerator + half_unit, denominator);
}

ResizedAxis by_fraction(const Tensor& x, int axis, const Fraction& scale) {
  const Expr& input = x.shape[axis];
  return {axis, input, sym::floor_div(input * scale.numerator, scale.denominator), scale};
}

ResizedAxis by_constant(Node& node, const Tensor& x, int axis, const Scalar& scale) {
  const Fraction exact = exact_fraction(tensor::to_double(scale->type, scale->bits));
  if (exact.denominator.offset() <= most_exact_denominator) return by_fraction(x, axis, exact);
  const Expr& input = x.shape[axis];
  // The formula is long and repeats the input's size, so it gets a symbol. Otherwise a chain of
  // Resizes would grow exponentially.
  const Expr output = floor_of_float_product(input, exact);
  const Expr named = output.is_constant() ? output : node.builder.define(output, any_size);
  return {axis, input, named, exact, scale};
}

/// A scale that is computed from sizes.
std::optional<Fraction> symbolic_scale(Node& node, const Scalar& element) {
  const auto scale = as_fraction(element, node.facts);
  if (!scale) return std::nullopt;
  node.facts.require(scale->numerator - 1, {"it has a scale that is not positive"});
  const auto whole = sym::exact_div(scale->numerator, scale->denominator);
  return whole ? Fraction{*whole} : *scale;
}

ResizedAxis by_scale_from_data(Node& node, const Tensor& x, int axis, const Scalar& scale) {
  const Expr& input = x.shape[axis];
  const Tensor size = node.builder.compute({}, [&](const Indices&) {
    const Scalar product = tensor::cast(DType::i64, size_as(scale->type, input) * scale);
    return select(less(number(scale, 0), scale), product, number(product, -1));
  });
  const Expr output = node.builder.require_extent(node.builder.read_sizes(size).at(0),
                                                  {"it has a scale that is not positive"});
  node.facts.require(sym::select(output - 1, input - 1, 0),
                     {"it cannot resize an axis from {} to {}", {input, output}});
  return {axis, input, output, {output, sym::max(input, 1)}, scale};
}

std::vector<ResizedAxis> by_scales(Node& node, const Tensor& x, const std::vector<int>& axes,
                                   const Tensor& scales) {
  require_rank(scales, 1, "its scales");
  node.facts.require_equal(scales.shape[0], std::ssize(axes), {"it has {} scales for {} axes"});
  const auto elements = node.builder.elements(scales);
  std::vector<ResizedAxis> resized;
  for (int k = 0; k < std::ssize(axes); ++k) {
    if (elements && elements->at(k)->op == ScalarOp::constant) {
      resized.push_back(by_constant(node, x, axes[k], elements->at(k)));
      continue;
    }
    const auto scale = elements ? symbolic_scale(node, elements->at(k)) : std::nullopt;
    resized.push_back(scale ? by_fraction(x, axes[k], *scale)
                            : by_scale_from_data(node, x, axes[k], scales.at({k})));
  }
  return resized;
}

ResizedAxis by_size(Node& node, const Tensor& x, int axis, const Expr& wanted) {
  const Expr& input = x.shape[axis];
  if (wanted == input) return {axis, input, input, {1}};
  const Reason reason{"it cannot resize an axis from {} to {}", {input, wanted}};
  node.facts.require(input - 1, reason);
  const Expr size = node.builder.require_extent(wanted - 1, reason) + 1;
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

Tensor take_nearest(Node& node, const Tensor& x, const std::vector<ResizedAxis>& axes,
                    const Sampling& sampling) {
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

Tensor sample(Node& node, Tensor x, const std::vector<ResizedAxis>& axes,
              const Sampling& sampling) {
  const bool is_nearest = sampling.mode == "nearest";
  if (!is_nearest && sampling.mode != "linear" && sampling.mode != "cubic") {
    unsupported("the mode '{}' is not supported", sampling.mode);
  }
  if (!is_nearest && !is_float(x.type)) {
    if (x.type == DType::boolean) invalid("only the mode 'nearest' is defined on bool");
    const Tensor real = cast_tensor(node, x, size_of(x.type) > 2 ? DType::f64 : DType::f32);
    return map(node, sample(node, real, axes, sampling),
               [&](const Scalar& value) { return cast(x.type, unary(ScalarOp::round, value)); });
  }
  std::vector<ResizedAxis> nearest;
  for (const ResizedAxis& axis : axes) {
    const bool is_exact = !axis.float_scale && !axis.crop_start;
    if (is_exact && axis.scale.numerator == axis.scale.denominator) continue;
    if (!is_exact || sampling.antialiases) {
      x = resample(node, x, axis, sampling);
    } else if (is_nearest) {
      nearest.push_back(axis);
    } else {
      x = interpolate(node, x, axis, sampling);
    }
  }
  if (!nearest.empty()) x = take_nearest(node, x, nearest, sampling);
  return sampling.coordinates == "tf_crop_and_resize" ? extrapolate(node, x, axes, sampling) : x;
}

void upsample(Node& node) {
  const Tensor x = node.input(0);
  Scalars listed;
  for (const float scale : node.reals("scales"))
    listed.push_back(tensor::constant(DType::f32, scale));
  const Tensor scales = node.opset >= 9
                            ? node.float_input(1)
                            : node.builder.from_elements(DType::f32, {std::ssize(listed)}, listed);
  node.produce(sample(node, x, by_scales(node, x, axis_range(0, x.rank()), scales),
                      {node.text("mode", "nearest")}));
}

/// Gives all `axes` the least or the greatest of their scales.
void keep_aspect_ratio(std::string_view policy, std::vector<ResizedAxis>& axes) {
  if (policy == "stretch" || axes.empty()) return;
  if (policy != "not_larger" && policy != "not_smaller") {
    unsupported("the keep_aspect_ratio_policy '{}' is not supported", policy);
  }
  Fraction best = axes[0].scale;
  for (const ResizedAxis& axis : axes) {
    const auto& [numerator, denominator] = axis.scale;
    const Expr excess = numerator * best.denominator - best.numerator * denominator;
    const Expr stays = policy == "not_larger" ? excess : -excess;
    best = {sym::select(stays, best.numerator, numerator),
            sym::select(stays, best.denominator, denominator)};
  }
  for (ResizedAxis& axis : axes) {
    axis.scale = best;
    axis.output =
        sym::floor_div(2 * axis.input * best.numerator + best.denominator, 2 * best.denominator);
  }
}

std::vector<ResizedAxis> by_sizes(Node& node, const Tensor& x, const std::vector<int>& axes) {
  const Shape sizes = node.sizes_input(3, "its sizes");
  if (sizes.size() != axes.size())
    invalid("it has {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<ResizedAxis> resized;
  resized.reserve(axes.size());
  for (size_t k = 0; k < axes.size(); ++k) resized.push_back(by_size(node, x, axes[k], sizes[k]));
  keep_aspect_ratio(node.text("keep_aspect_ratio_policy", "stretch"), resized);
  return resized;
}

void read_crop(Node& node, std::vector<ResizedAxis>& axes) {
  const Tensor roi = node.float_input(1);
  require_rank(roi, 1, "its roi");
  const auto count = std::ssize(axes);
  node.facts.require_equal(roi.shape[0], 2 * count, {"its roi has {} numbers, not {}"});
  const auto elements = node.builder.elements(roi);
  const auto at = [&](int64_t k) {
    return tensor::cast(DType::f32, elements ? elements->at(k) : roi.at({k}));
  };
  for (int k = 0; k < count; ++k) {
    ResizedAxis& axis = axes[k];
    const bool is_whole =
        tensor::same(at(k), number(at(k), 0)) && tensor::same(at(count + k), number(at(k), 1));
    if (is_whole && axis.input == axis.output) {
      axis.scale = {1};
      continue;
    }
    axis.crop_start = at(k);
    axis.crop_end = at(count + k);
  }
}

void resize(Node& node) {
  if (node.opset < 11) return upsample(node);
  const Tensor x = node.input(0);
  const Sampling sampling{node.text("mode", "nearest"),
                          node.text("coordinate_transformation_mode", "half_pixel"),
                          node.text("nearest_mode", "round_prefer_floor"),
                          node.real("cubic_coeff_a", -0.75F),
                          node.flag("exclude_outside"),
                          node.flag("antialias") && node.text("mode", "nearest") != "nearest",
                          node.real("extrapolation_value", 0)};
  node.ignore("keep_aspect_ratio_policy");
  const std::vector<int> axes =
      node.has("axes") ? normalize_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const bool has_sizes = node.has_input(3) && !(node.input(3).shape == Shape{0});
  std::vector<ResizedAxis> resized =
      has_sizes ? by_sizes(node, x, axes) : by_scales(node, x, axes, node.float_input(2));
  if (sampling.coordinates == "tf_crop_and_resize") read_crop(node, resized);
  node.produce(sample(node, x, resized, sampling));
}

}  // namespace

Operators resize_operators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace anyshape::onnx
