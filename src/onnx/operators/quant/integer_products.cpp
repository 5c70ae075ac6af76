// Matrix products and convolutions of 8-bit integers, whose sums are exact in int32.

#include "base/narrow.h"
#include "onnx/operators/math/products.h"
#include "onnx/operators/nn/convolution.h"
#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// Integers less their zero points, as i32.
Tensor factor_of(Node& node, const Tensor& values, const Tensor& zero_point) {
  if (values.type != DType::u8 && values.type != DType::i8) {
    invalid("it is not defined on {}", onnx_name(values.type));
  }
  return map(node, {values, zero_point}, [](const Scalars& x) {
    return tensor::cast(DType::i32, x[0]) - tensor::cast(DType::i32, x[1]);
  });
}

Tensor factor_of(Node& node, const Quantized& x) { return factor_of(node, x.values, x.zero_point); }

/// The input at `position`, whose zero point is `distance` inputs on.
Tensor factor_input(Node& node, int position, int distance, int trailing = 0) {
  const Tensor values = node.input(position);
  return factor_of(node, values, zero_point_input(node, position + distance, values, trailing));
}

Tensor multiply(Node& node, const Tensor& a, const Tensor& b) {
  return matrix_products(node, a, b).sum(node);
}

Tensor convolve(Node& node, const Tensor& x, const Tensor& weights) {
  return convolution_products(node, x, weights).sum(node);
}

/// Adds the input at `position`, if there is one.
Tensor with_addend(Node& node, const Tensor& sum, int position) {
  if (!node.has_input(position)) return sum;
  const Tensor bias = node.input_like(position, sum);
  require_broadcast_to(node.facts, bias.shape, sum.shape);
  return map(node, {sum, bias}, [](const Scalars& x) { return x[0] + x[1]; });
}

void require_scales(Node& node, const Tensor& sum, const Tensor& a_scale, const Tensor& b_scale) {
  require_broadcast_to(node.facts, a_scale.shape, sum.shape);
  require_broadcast_to(node.facts, b_scale.shape, sum.shape);
}

Tensor to_float(Node& node, const Tensor& sum, const Tensor& a_scale, const Tensor& b_scale) {
  require_scales(node, sum, a_scale, b_scale);
  return map(node, {sum, a_scale, b_scale},
             [](const Scalars& x) { return tensor::cast(DType::f32, x[0]) * (x[1] * x[2]); });
}

Tensor requantize(Node& node, const Tensor& sum, const Tensor& a_scale, const Tensor& b_scale,
                  const QuantParams& params) {
  require_scales(node, sum, a_scale, b_scale);
  const Tensor multipliers =
      map(node, {a_scale, b_scale}, [&](const Scalars& x) { return x[0] * x[1] / params.scale; });
  return map(node, {sum, multipliers}, [&](const Scalars& x) {
    return quantize_scaled(tensor::cast(DType::f32, x[0]) * x[1], params.zero_point);
  });
}

void matmul_integer(Node& node) {
  const Tensor a = factor_input(node, 0, 2, 1);
  node.produce(multiply(node, a, factor_input(node, 1, 2)));
}

void matmul_integer_to_float(Node& node) {
  const Tensor a = factor_input(node, 0, 4, 1);
  const Tensor sum = multiply(node, a, factor_input(node, 1, 4));
  const Tensor a_scale = scale_input(node, 2, 1);
  node.produce(with_addend(node, to_float(node, sum, a_scale, scale_input(node, 3)), 6));
}

void dynamic_quantize_matmul(Node& node) {
  const Quantized a = quantize_dynamically(node, node.float_input(0));
  node.produce(with_addend(node, real_product(node, a, quantized_input(node, 1)), 4));
}

void qlinear_matmul(Node& node) {
  const Quantized a = quantized_input(node, 0, 1);
  const Quantized b = quantized_input(node, 3);
  const QuantParams params = quant_params_input(node, 6, a.values.type);
  if (is_real(a.values.type) || is_real(b.values.type)) {
    const Tensor rows = dequantize(node, a);
    const Tensor sum = matrix_products(node, rows, dequantize(node, b)).sum(node);
    return node.produce(quantize(node, sum, params));
  }
  const Tensor rows = factor_of(node, a);
  node.produce(
      requantize(node, multiply(node, rows, factor_of(node, b)), a.scale, b.scale, params));
}

Tensor matrix_of(Node& node, const Quantized& x, bool is_transposed) {
  require_rank(x.values, 2, "each matrix");
  const Tensor matrix = factor_of(node, x);
  return is_transposed ? permute(node, matrix, {1, 0}) : matrix;
}

void qgemm(Node& node) {
  const bool transposes_a = node.flag("transA");
  const bool transposes_b = node.flag("transB");
  const Quantized a = quantized_input(node, 0, transposes_a ? 0 : 1);
  const Quantized b = quantized_input(node, 3, transposes_b ? 1 : 0);
  const Tensor rows = matrix_of(node, a, transposes_a);
  const Tensor sum = with_addend(node, multiply(node, rows, matrix_of(node, b, transposes_b)), 6);
  const float alpha = node.real("alpha", 1);
  const Tensor a_scale =
      map(node, scale_input(node, 1, 1), [&](const Scalar& x) { return x * number(x, alpha); });
  const Tensor b_scale = scale_input(node, 4);
  node.produce(node.has_input(7) ? requantize(node, sum, a_scale, b_scale,
                                              quant_params_input(node, 7, a.values.type))
                                 : to_float(node, sum, a_scale, b_scale));
}

int spatial_rank(Node& node) {
  const Tensor x = node.input(0);
  require_least_rank(x, 3, "its input");
  return x.rank() - 2;
}

void conv_integer(Node& node) {
  const int spatial = spatial_rank(node);
  const Tensor x = factor_input(node, 0, 2, spatial);
  node.produce(convolve(node, x, factor_input(node, 1, 2, spatial + 1)));
}

void qlinear_conv(Node& node) {
  const int spatial = spatial_rank(node);
  const Quantized x = quantized_input(node, 0, spatial);
  only_element(node, x.scale, "its input's scale");
  const Tensor image = factor_of(node, x);
  const Tensor weights = factor_of(node, quantized_input(node, 3, spatial + 1));
  const Tensor sum = with_bias(node, convolve(node, image, weights), 8);
  const Tensor weight_scale = scale_input(node, 4, spatial);
  node.produce(
      requantize(node, sum, x.scale, weight_scale, quant_params_input(node, 6, x.values.type)));
}

}  // namespace

Tensor real_product(Node& node, const Quantized& a, const Quantized& b) {
  const Tensor rows = factor_of(node, a);
  return to_float(node, multiply(node, rows, factor_of(node, b)), a.scale, b.scale);
}

Operators integer_product_operators() {
  return {
      {"ConvInteger", conv_integer},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.QGemm", qgemm},
  };
}

}  // namespace anyshape::onnx
