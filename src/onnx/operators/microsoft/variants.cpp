// ONNX Runtime's versions of ONNX's own operators, and its fusions of a few of them.

#include "onnx/operators/common.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/math/cast.h"
#include "onnx/operators/math/products.h"
#include "onnx/operators/registry.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

void same_as(Node& node, std::string_view type, int opset) {
  node.produce(node.apply(type, all_inputs(node), opset));
}

/// Runs an operator on images whose channels are the input's last axis.
void channels_last(Node& node, std::string_view type, int opset) {
  std::vector<Tensor> operands = all_inputs(node);
  const Tensor x = node.input(0);
  require_least_rank(x, 3, "its input");
  operands[0] = move_axis(node, x, x.rank() - 1, 1);
  node.produce(move_axis(node, node.apply(type, operands, opset), 1, x.rank() - 1));
}

void qlinear_conv(Node& node) {
  (node.flag("channels_last") ? channels_last : same_as)(node, "QLinearConv", 10);
}

void fused_gemm(Node& node) {
  const std::string_view name = node.text("activation", "");
  const Tensor product = node.apply("Gemm", all_inputs(node), 13);
  if (name.empty()) return node.produce(product);
  node.produce(
      map(node, product, activation_of(node, name, "activation_alpha", "activation_beta")));
}

void expand_dims(Node& node) {
  const Tensor axis = node.builder.reshape(node.input(1), {sym::product(node.input(1).shape)});
  node.produce(node.apply("Unsqueeze", {node.input(0), axis}, 13));
}

void matmul_integer16(Node& node) {
  const Tensor a = node.input(0);
  const Tensor b = node.input(1);
  const DType type =
      is_signed_integer(a.type) || is_signed_integer(b.type) ? DType::i32 : DType::u32;
  const Tensor rows = cast_tensor(node, a, type);
  node.produce(matrix_products(node, rows, cast_tensor(node, b, type)).sum(node));
}

void pairwise_distances(Node& node) {
  const Tensor a = node.float_input(0);
  const Tensor b = node.input_like(1, a);
  for (const Tensor& matrix : {a, b}) require_rank(matrix, 2, "each matrix");
  const std::string_view metric = node.text("metric", "sqeuclidean");
  if (metric != "sqeuclidean" && metric != "euclidean")
    unsupported("the metric '{}' is not supported", metric);
  node.produce(map(node, squared_distances(node, a, b), [&](const Scalar& x) {
    return metric == "euclidean" ? unary(ScalarOp::sqrt, x) : x;
  }));
}

void range(Node& node) {
  std::vector<Tensor> operands = all_inputs(node);
  for (Tensor& operand : operands) {
    operand = node.builder.compute(
        {}, [&](const Indices&) { return only_element(node, operand, "each operand"); });
  }
  if (operands.size() == 2) {
    operands.push_back(
        node.builder.from_elements(operands[0].type, {}, {tensor::constant(operands[0].type, 1)}));
  }
  node.produce(node.apply("Range", operands, 11));
}

void unfold_tensor(Node& node) {
  const Tensor x = node.input(0);
  const int axis = normalize_axis(node.integer("dim", -1), x.rank());
  const int64_t size = node.integer("size");
  const int64_t step = node.integer("step", 1);
  if (size < 1 || step < 1) invalid("it has a size of {} and a step of {}", size, step);
  node.facts.require(x.shape[axis] - size,
                     {"a slice of {} does not fit a size of {}", {size, x.shape[axis]}});
  const Shape shape = with(x.shape, axis, sym::floor_div(x.shape[axis] - size, step) + 1);
  node.produce(node.builder.compute(join(shape, {size}), [&](const Indices& i) {
    return x.at(with(part(i, 0, x.rank()), axis, i[axis] * step + i.back()));
  }));
}

void bias_add(Node& node) { same_as(node, "Sum", 13); }

void bias_split_gelu(Node& node) {
  const Tensor x = node.apply("Add", all_inputs(node), 14);
  require_least_rank(x, 1, "its input");
  const int last = x.rank() - 1;
  const Expr half = sym::floor_div(x.shape[last], 2);
  node.produce(map(node, split_lengths(node, x, last, {half, half}),
                   [](const Scalars& parts) { return parts[0] * exact_gelu(parts[1]); }));
}

}  // namespace

Operators microsoft_variant_operators() {
  return {
      {"com.microsoft.BiasAdd", bias_add},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu},
      {"com.microsoft.CDist", pairwise_distances},
      {"com.microsoft.ExpandDims", expand_dims},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.GatherND", [](Node& node) { same_as(node, "GatherND", 13); }},
      {"com.microsoft.GridSample", [](Node& node) { same_as(node, "GridSample", 16); }},
      {"com.microsoft.MatMulInteger16", matmul_integer16},
      {"com.microsoft.NhwcMaxPool", [](Node& node) { channels_last(node, "MaxPool", 12); }},
      {"com.microsoft.QLinearConv", qlinear_conv},
      {"com.microsoft.Range", range},
      {"com.microsoft.UnfoldTensor", unfold_tensor},
      {"com.microsoft.Trilu", [](Node& node) { same_as(node, "Trilu", 14); }},
  };
}

}  // namespace anyshape::onnx
