#pragma once

// What the quantised operators share.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// A tensor that stands for (values − zero_point) × scale. The other two broadcast to `values`.
struct Quantized {
  Tensor values;
  Tensor scale;
  Tensor zero_point;
};

/// One scale and one zero point, whose type is that of the values.
struct QuantParams {
  Scalar scale;
  Scalar zero_point;
};

// A parameter of one value gets rank 0. A longer vector gets `trailing` axes of length 1, so that
// it broadcasts along its own axis.

/// 0 if it is left out.
Tensor zero_point_input(Node& node, int position, const Tensor& values, int trailing = 0);
/// As f32.
Tensor scale_input(Node& node, int position, int trailing = 0);
/// `values`, with the scale and the zero point at those positions.
Quantized quantized_with(Node& node, const Tensor& values, int scale_position,
                         int zero_point_position, int trailing = 0);
/// The values at `position`, and the scale and the zero point that follow them.
Quantized quantized_input(Node& node, int position, int trailing = 0);
/// The scale at `position`, and the zero point that follows it or else a 0 of the type `otherwise`.
QuantParams quant_params_input(Node& node, int position, DType otherwise);

/// The f32 `value` − `zero_point`.
Scalar centred(const Scalar& value, const Scalar& zero_point);
/// Quantises the f32 `steps`, a value divided by its scale: rounds ties to even, adds `zero_point`,
/// and saturates to that one's type.
Scalar quantize_scaled(const Scalar& steps, const Scalar& zero_point);

Tensor dequantize(Node& node, const Quantized& x);
Tensor quantize(Node& node, const Tensor& x, const QuantParams& params);
/// To uint8, over the range of `x` and 0.
Quantized quantize_dynamically(Node& node, const Tensor& x);
/// The matrix product as f32, from exact sums of 8-bit integers.
Tensor real_product(Node& node, const Quantized& a, const Quantized& b);

}  // namespace anyshape::onnx
