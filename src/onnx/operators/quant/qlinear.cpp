// Operators that dequantise their operands, do what one of ONNX's own does, and quantise again.

#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// Any version would do for the operators that do not name one.
constexpr int usual_opset = 21;

Tensor real_input(Node& node, int position) {
  return dequantize(node, quantized_input(node, position));
}

/// The result's scale and zero point are the inputs from `position` on.
void produce_quantized(Node& node, const Tensor& result, int position) {
  node.produce(quantize(node, result, quant_params_input(node, position, node.input(0).type)));
}

void of_one(Node& node, std::string_view type, int opset = usual_opset) {
  produce_quantized(node, node.apply(type, {real_input(node, 0)}, opset), 3);
}

void of_two(Node& node, std::string_view type) {
  produce_quantized(node, node.apply(type, {real_input(node, 0), real_input(node, 3)}, usual_opset),
                    6);
}

void pool(Node& node, std::string_view type) {
  const Tensor x = real_input(node, 0);
  require_least_rank(x, 3, "its input");
  const int channels = node.flag("channels_last") ? x.rank() - 1 : 1;
  const Tensor pooled = node.apply(type, {move_axis(node, x, channels, 1)}, usual_opset);
  produce_quantized(node, move_axis(node, pooled, 1, channels), 3);
}

void softmax(Node& node) {
  const auto opset = static_cast<int>(node.integer("opset"));
  // Its default axis is the last in every version.
  of_one(node, "Softmax", node.has("axis") ? opset : usual_opset);
}

void concat(Node& node) {
  const QuantParams params = quant_params_input(node, 0, node.input(2).type);
  std::vector<Tensor> operands;
  for (int position = 2; position < node.input_count(); position += 3) {
    operands.push_back(quantize(node, real_input(node, position), params));
  }
  node.produce(concatenate(node, operands, node.integer("axis")));
}

void where(Node& node) {
  const Tensor chosen =
      node.apply("Where", {node.input(0), real_input(node, 1), real_input(node, 4)}, usual_opset);
  node.produce(quantize(node, chosen, quant_params_input(node, 7, node.input(1).type)));
}

}  // namespace

Operators qlinear_operators() {
  return {
      {"com.microsoft.QLinearAdd", [](Node& node) { of_two(node, "Add"); }},
      {"com.microsoft.QLinearAveragePool", [](Node& node) { pool(node, "AveragePool"); }},
      {"com.microsoft.QLinearConcat", concat},
      {"com.microsoft.QLinearGlobalAveragePool",
       [](Node& node) { pool(node, "GlobalAveragePool"); }},
      {"com.microsoft.QLinearLeakyRelu", [](Node& node) { of_one(node, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", [](Node& node) { of_two(node, "Mul"); }},
      {"com.microsoft.QLinearSigmoid", [](Node& node) { of_one(node, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", softmax},
      {"com.microsoft.QLinearWhere", where},
  };
}

}  // namespace anyshape::onnx
