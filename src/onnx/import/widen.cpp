#include "onnx/import/widen.h"

#include <array>
#include <set>

#include "base/narrow.h"
#include "onnx/import/scope.h"
#include "onnx/operators/math/cast.h"
#include "onnx/proto/proto.h"

namespace anyshape::onnx {
namespace {

bool only_moves_elements(std::string_view type) {
  static const std::set<std::string_view> types{"CenterCropPad",
                                                "Compress",
                                                "Concat",
                                                "DepthToSpace",
                                                "Expand",
                                                "Flatten",
                                                "Gather",
                                                "GatherElements",
                                                "GatherND",
                                                "Identity",
                                                "If",
                                                "Loop",
                                                "Pad",
                                                "Reshape",
                                                "ReverseSequence",
                                                "Scan",
                                                "Shape",
                                                "Size",
                                                "Slice",
                                                "SpaceToDepth",
                                                "Split",
                                                "Squeeze",
                                                "TensorScatter",
                                                "Tile",
                                                "Transpose",
                                                "Trilu",
                                                "Unsqueeze",
                                                "Where"};
  return types.contains(type) || type.find("Sequence") != std::string_view::npos ||
         type.starts_with("Optional");
}

// An operator that only moves data is still correct if this misses it, but costs more time and
// memory.
bool takes_narrow_types(std::string_view type) {
  static const std::set<std::string_view> conversions{
      "BitCast",       "Cast",          "CastLike", "DequantizeLinear", "GatherBlockQuantized",
      "QLinearMatMul", "QuantizeLinear"};
  return conversions.contains(type) || only_moves_elements(type);
}

// Any other operator would compute with their handles.
bool takes_strings(const Node& node, std::string_view type) {
  static const std::set<std::string_view> types{
      "ArrayFeatureExtractor", "CategoryMapper", "Equal",         "ExpandDims",
      "LabelEncoder",          "OneHot",         "OneHotEncoder", "RegexFullMatch",
      "TfIdfVectorizer",       "Tokenizer",      "MurmurHash3",   "Unique"};
  return types.contains(type) || type.starts_with("String") ||
         (type.starts_with("Scatter") && !node.has("reduction"));
}

// A KV cache stays narrow, so that it can grow in place. See `cache_input`.
bool is_cache(const NodeProto& proto, int input) {
  const int keys = proto.type == "Attention" && proto.domain.empty() ? 4
                   : proto.type == "MultiHeadAttention"              ? 6
                   : proto.type == "GroupQueryAttention"             ? 3
                                                                     : -1;
  return keys >= 0 && (input == keys || input == keys + 1);
}

// Whether the node updates a 16-bit KV cache that is both an input and an output of the model.
// Attention then reads that memory itself, and not a float32 copy of the whole past.
bool updates_cache(const Node& node, const NodeProto& proto, const Scope& scope) {
  return (proto.type == "Concat" || proto.type == "TensorScatter") && !proto.outputs.empty() &&
         is_16_bit_float(node.input(0).type) && scope.is_model_input(proto.inputs[0]) &&
         scope.is_output(proto.outputs[0]);
}

Tensor widen(Node& node, const Tensor& x) {
  return cast_tensor(node, node.builder.unrounded(x), wide_type(x.type));
}

/// Outputs, from the first to the last, whose type is not that of the first float input.
struct Exception {
  std::string_view type;
  size_t first_output;
  size_t last_output;
  int input;  ///< Whose type they have, or −1 if the operator gives them their own.
};

constexpr std::array<Exception, 10> exceptions{{
    {"Attention", 2, 2, 2},
    {"BatchNormalization", 1, 2, 3},
    {"LayerNormalization", 1, 2, -1},
    {"MelWeightMatrix", 0, 0, -1},
    {"OneHot", 0, 0, 2},
    {"RMSNormalization", 0, 0, 1},
    {"SimplifiedLayerNormalization", 0, 0, 1},
    {"SimplifiedLayerNormalization", 1, 1, -1},
    {"SkipLayerNormalization", 1, 2, -1},
    {"SkipSimplifiedLayerNormalization", 1, 2, -1},
}};

using InputTypes = std::vector<std::optional<DType>>;

std::optional<DType> result_type(std::string_view type, size_t output, const InputTypes& inputs) {
  // Its state may be wider than its other operands.
  if (type == "LinearAttention" && output > 0 && inputs.size() > 3 && inputs[3]) return inputs[3];
  for (const Exception& exception : exceptions) {
    if (exception.type == type && exception.first_output <= output &&
        output <= exception.last_output) {
      const bool is_given = exception.input >= 0 && exception.input < std::ssize(inputs);
      return is_given ? inputs[exception.input] : std::nullopt;
    }
  }
  for (const std::optional<DType>& input : inputs) {
    if (input && (is_float(*input) || is_narrow(*input))) return input;
  }
  return std::nullopt;
}

std::vector<Operand> run_as_it_is(const NodeProto& proto, Scope& scope) {
  Node node(proto, scope);
  find_operator(proto.domain, proto.type)(node);
  return node.take_results();
}

}  // namespace

std::vector<Operand> run_operator(const NodeProto& proto, Scope& scope) {
  Node node(proto, scope);
  if (takes_narrow_types(proto.type)) {
    std::vector<Operand> results = run_as_it_is(proto, scope);
    if (updates_cache(node, proto, scope)) {
      auto& cache = std::get<tensor::Value>(results.at(0));
      cache = node.builder.forget_unrounded(node.builder.get(cache)).value;
    }
    return results;
  }
  const GraphProto no_nodes;
  Scope widened(no_nodes, scope.context(), &scope);
  InputTypes types(proto.inputs.size());
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.has_input(i) || !std::holds_alternative<tensor::Value>(node.operand(i))) continue;
    const Tensor input = node.input(i);
    types[i] = input.type;
    if (input.type == DType::string && !takes_strings(node, proto.type)) {
      unsupported("it does not take strings, which '{}' holds", proto.inputs[i]);
    }
    if (is_narrow(input.type) && (!is_cache(proto, i) || node.builder.has_unrounded(input))) {
      widened.define(proto.inputs[i], widen(node, input).value);
    }
  }
  std::vector<Operand> results = run_as_it_is(proto, widened);
  if (node.has("dtype")) return results;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto type = result_type(proto.type, i, types);
    auto* value = std::get_if<tensor::Value>(&results[i]);
    if (value == nullptr || !type || !is_narrow(*type)) continue;
    const Tensor result = node.builder.get(*value);
    if (result.type == wide_type(*type)) *value = node.builder.round(result, *type).value;
  }
  return results;
}

}  // namespace anyshape::onnx
