// Matrix products and convolutions of 8-bit integers, whose sums are exact in int32.

#include <algorithm>

#include "base/narrow.h"
#include "onnx/operators/convolution.h"
#include "onnx/operators/products.h"
#include "onnx/operators/quantize.h"
#include "tensor/arithmetic.h"

namespace anyshape::onnx {
namespace {

/// An f32 holds every whole number up to this.
constexpr int64_t exact_in_float = 1 << 24;

/// Integers less their zero points, as f32.
struct Factor {
  Tensor values;
  int64_t largest = 0;  ///< A bound on their magnitudes.
};

Factor factor_of(Node& node, const Tensor& values, const Tensor& zero_point) {
  if (values.type != DType::u8 && values.type != DType::i8) {
    invalid("it is not defined on {}", onnx_name(values.type));
  }
  const int64_t least = values.type == DType::i8 ? -128 : 0;
  const Scalars known = node.builder.elements(zero_point).value_or(Scalars());
  int64_t largest = known.empty() ? 255 : 1;
  for (const Scalar& element : known) {
    const int64_t zero = element->op == ScalarOp::constant
                             ? tensor::to_integer(element->type, element->bits)
                             : least;
    largest = std::max({largest, zero - least, least + 255 - zero});
  }
  return {map(node, {values, zero_point}, [](const Scalars& x) { return centred(x[0], x[1]); }),
          largest};
}

Factor factor_of(Node& node, const Quantized& x) { return factor_of(node, x.values, x.zero_point); }

/// The input at `position`, whose zero point is `distance` inputs on.
Factor factor_input(Node& node, int position, int distance, int trailing = 0) {
  const Tensor values = node.input(position);
  return factor_of(node, values, zero_point_input(node, position + distance, values, trailing));
}

/// The length of the runs that `depth` is cut into: one that divides it, if that is not far short.
Expr run_length(const Expr& depth, int64_t longest) {
  if (!depth.is_constant()) return sym::min(depth, longest);
  if (depth.offset() <= longest) return depth;
  for (int64_t length = longest; 2 * length > longest; --length) {
    if (depth.offset() % length == 0) return length;
  }
  return sym::ceil_div(depth, sym::ceil_div(depth, longest));
}

Scalar with_guard(const Scalar& term, const Expr& guard) {
  return tensor::rewrite(term, [&](tensor::ScalarNode node) {
    if (node.op == ScalarOp::load) node.guards.push_back(guard);
    return tensor::make(std::move(node));
  });
}

/// Sums whole numbers of at most `largest_term`. Runs that are too short to round are summed in
/// f32, by the tuned contraction, and their sums in i32.
Tensor exact_sum(Node& node, const Products& products, int64_t largest_term) {
  const Expr& depth = products.reduction.back();
  const int last = static_cast<int>(products.reduction.size()) - 1;
  const int64_t taps = sym::product(part(products.reduction, 0, last)).range().max;
  const int64_t longest = exact_in_float / largest_term / std::max<int64_t>(taps, 1);
  if (longest == 0) {
    return node.builder.reduce(products.shape, Reducer::sum, products.reduction,
                               [&](const Indices& i, const Indices& r) {
                                 return tensor::cast(DType::i32, products.term(i, r));
                               });
  }
  const Expr length = run_length(depth, longest);
  const Expr step = length.is_constant() ? sym::max(length, 1) : longest;
  const Expr runs = sym::ceil_div(depth, step);
  const Tensor sums = node.builder.reduce(
      join({runs}, products.shape), Reducer::sum, with(products.reduction, last, length),
      [&](const Indices& i, const Indices& r) {
        const Expr position = i[0] * step + r[last];
        return with_guard(products.term(part(i, 1), with(r, last, position)), depth - 1 - position);
      });
  return node.builder.reduce(products.shape, Reducer::sum, {runs},
                             [&](const Indices& i, const Indices& r) {
                               return tensor::cast(DType::i32, sums.at(join(r, i)));
                             });
}

Tensor multiply(Node& node, const Factor& a, const Factor& b) {
  return exact_sum(node, matrix_products(node, a.values, b.values), a.largest * b.largest);
}

Tensor convolve(Node& node, const Factor& x, const Factor& weights) {
  const Products plain = convolution_products(node, x.values, weights.values);
  // With one more axis it is not taken for Winograd's algorithm, which rounds.
  const Products direct{
      plain.shape, join({1}, plain.reduction),
      [&](const Indices& i, const Indices& r) { return plain.term(i, part(r, 1)); }};
  return exact_sum(node, direct, x.largest * weights.largest);
}

/// Adds the input at `position`, if there is one.
Tensor with_addend(Node& node, const Tensor& sum, int position) {
  if (!node.has_input(position)) return sum;
  const Tensor bias = node.input_like(position, sum);
  require_broadcast_to(node.facts, bias.shape, sum.shape);
  return map(node, {sum, bias}, [](const Scalars& x) { return x[0] + x[1]; });
}

/// `finish` takes the i32 sum as an f32, and the product of its two scales.
Tensor scaled(Node& node, const Tensor& sum, const Tensor& a_scale, const Tensor& b_scale,
              const std::function<Scalar(const Scalar&, const Scalar&)>& finish) {
  require_broadcast_to(node.facts, a_scale.shape, sum.shape);
  require_broadcast_to(node.facts, b_scale.shape, sum.shape);
  return map(node, {sum, a_scale, b_scale},
             [&](const Scalars& x) { return finish(tensor::cast(DType::f32, x[0]), x[1] * x[2]); });
}

Tensor to_float(Node& node, const Tensor& sum, const Tensor& a_scale, const Tensor& b_scale) {
  return scaled(node, sum, a_scale, b_scale,
                [](const Scalar& value, const Scalar& scale) { return value * scale; });
}

Tensor to_grid(Node& node, const Tensor& sum, const Tensor& a_scale, const Tensor& b_scale,
               const Grid& grid) {
  return scaled(node, sum, a_scale, b_scale, [&](const Scalar& value, const Scalar& scale) {
    return from_steps(value * (scale / grid.scale), grid.zero_point);
  });
}

void matmul_integer(Node& node) {
  const Factor a = factor_input(node, 0, 2, 1);
  node.produce(multiply(node, a, factor_input(node, 1, 2)));
}

void matmul_integer_to_float(Node& node) {
  const Factor a = factor_input(node, 0, 4, 1);
  const Tensor sum = multiply(node, a, factor_input(node, 1, 4));
  const Tensor a_scale = scale_input(node, 2, 1);
  node.produce(with_addend(node, to_float(node, sum, a_scale, scale_input(node, 3)), 6));
}

void dynamic_quantize_matmul(Node& node) {
  const Quantized a = quantize_dynamically(node, node.float_input(0));
  const Quantized b = quantized_input(node, 1);
  const Factor rows = factor_of(node, a);
  const Tensor sum = multiply(node, rows, factor_of(node, b));
  node.produce(with_addend(node, to_float(node, sum, a.scale, b.scale), 4));
}

void qlinear_matmul(Node& node) {
  const Quantized a = quantized_input(node, 0, 1);
  const Quantized b = quantized_input(node, 3);
  const Grid grid = grid_input(node, 6, a.values.type);
  if (is_real(a.values.type) || is_real(b.values.type)) {
    const Tensor rows = dequantize(node, a);
    const Tensor sum = matrix_products(node, rows, dequantize(node, b)).sum(node);
    return node.produce(quantize(node, sum, grid));
  }
  const Factor rows = factor_of(node, a);
  node.produce(to_grid(node, multiply(node, rows, factor_of(node, b)), a.scale, b.scale, grid));
}

Factor matrix_of(Node& node, const Quantized& x, bool is_transposed) {
  require_rank(x.values, 2, "each matrix");
  Factor matrix = factor_of(node, x);
  if (is_transposed) {
    const Shape shape{matrix.values.shape[1], matrix.values.shape[0]};
    matrix.values = node.builder.view(matrix.values, shape,
                                      [](const Indices& i) { return Indices{i[1], i[0]}; });
  }
  return matrix;
}

void qgemm(Node& node) {
  const bool transposes_a = node.flag("transA");
  const bool transposes_b = node.flag("transB");
  const Quantized a = quantized_input(node, 0, transposes_a ? 0 : 1);
  const Quantized b = quantized_input(node, 3, transposes_b ? 1 : 0);
  const Factor rows = matrix_of(node, a, transposes_a);
  const Tensor sum = with_addend(node, multiply(node, rows, matrix_of(node, b, transposes_b)), 6);
  const float alpha = node.real("alpha", 1);
  const Tensor a_scale =
      map(node, scale_input(node, 1, 1), [&](const Scalar& x) { return x * number(x, alpha); });
  const Tensor b_scale = scale_input(node, 4);
  node.produce(node.has_input(7)
                   ? to_grid(node, sum, a_scale, b_scale, grid_input(node, 7, a.values.type))
                   : to_float(node, sum, a_scale, b_scale));
}

int spatial_rank(Node& node) {
  const Tensor x = node.input(0);
  require_least_rank(x, 3, "its input");
  return x.rank() - 2;
}

void conv_integer(Node& node) {
  const int spatial = spatial_rank(node);
  const Factor x = factor_input(node, 0, 2, spatial);
  node.produce(convolve(node, x, factor_input(node, 1, 2, spatial + 1)));
}

void qlinear_conv(Node& node) {
  const int spatial = spatial_rank(node);
  const Quantized x = quantized_input(node, 0, spatial);
  only_element(node, x.scale, "its input's scale");
  const Factor image = factor_of(node, x);
  const Factor weights = factor_of(node, quantized_input(node, 3, spatial + 1));
  const Tensor sum = with_bias(node, convolve(node, image, weights), 8);
  const Tensor weight_scale = scale_input(node, 4, spatial);
  node.produce(to_grid(node, sum, x.scale, weight_scale, grid_input(node, 6, x.values.type)));
}

}  // namespace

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
