#pragma once

#include "onnx/operators/common.h"
#include "onnx/shapes/symbolic.h"

namespace anyshape::onnx {

struct ResizedAxis {
  int axis = 0;
  Expr input;
  Expr output;
  Fraction scale;
  /// Null, or the scale for coordinates in floats, of which `scale` is then only a lower bound.
  Scalar float_scale;
  /// Null, or the part of the axis that is resized, from 0 to 1.
  Scalar crop_start;
  Scalar crop_end;
};

struct Sampling {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  /// Empty before opset 11, which floors when it enlarges and takes the ceiling when it shrinks.
  std::string_view rounding;
  float cubic_coefficient = -0.75F;
  bool excludes_outside = false;
  bool antialiases = false;
  float extrapolation = 0;
};

/// Resizes one axis with coordinates in floats, which serves any scale, crop and filter.
Tensor resample(Node& node, const Tensor& x, const ResizedAxis& axis, const Sampling& sampling);
/// Replaces the elements of a result that a crop has taken from outside the input.
Tensor extrapolate(Node& node, const Tensor& resized, const std::vector<ResizedAxis>& axes,
                   const Sampling& sampling);

}  // namespace anyshape::onnx
