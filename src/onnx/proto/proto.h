#pragma once

// The parts of an ONNX file that import uses. All text points into the file's bytes, or into
// `ModelProto::made_names`.

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "module/signature.h"

namespace anyshape::onnx {

struct GraphProto;

struct AttributeProto {
  /// The values are those of AttributeProto.AttributeType.
  enum class Kind { undefined, real, integer, text, tensor, graph, reals, integers, texts, other };

  std::string_view name;
  Kind kind = Kind::undefined;
  float real = 0;
  int64_t integer = 0;
  std::string_view bytes;  ///< The text, or a serialised TensorProto or SparseTensorProto.
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  std::shared_ptr<GraphProto> graph;
  std::string_view reference;  ///< In a function: the call's attribute that gives the value.
};

struct NodeProto {
  std::string_view name;
  std::string_view type;
  std::string_view domain;  ///< Empty for ONNX's own operators.
  int position = 0;         ///< In its graph, as the file has it.
  /// An empty name is an optional input or output that is left out.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
  std::string_view overload;
};

/// "node '/Add' (Add)", or "node 3 (Add)" if it has no name.
std::string describe(const NodeProto& node);

enum class ValueKind {
  tensor,
  sequence,
  optional,
  optional_sequence,
  map,
  sequence_of_maps,
  other
};

struct ValueInfoProto {
  std::string_view name;
  ValueKind kind = ValueKind::tensor;
  /// Of the tensors that it holds, or of a map's values.
  int64_t element_type = 0;
  std::optional<std::vector<module::DeclaredDimension>> shape;
  int64_t key_type = 0;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  /// Serialised TensorProtos, by name.
  std::unordered_map<std::string_view, std::string_view> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::string_view name;
  std::string_view description;
};

struct FunctionProto {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  GraphProto body;
  std::vector<AttributeProto> defaults;
  int opset = 0;
};

struct ModelProto {
  GraphProto graph;
  std::vector<FunctionProto> functions;
  std::deque<std::string> made_names;
  /// The version of ONNX's own operators, or 0 if the model names none.
  int opset = 0;
  int64_t ir_version = 0;
  /// Everything but the inputs and outputs.
  module::Signature signature;
};

/// Throws an `invalid_model` error that says what the bytes are, if they are not a model.
ModelProto parse_model(const Bytes& bytes);

}  // namespace anyshape::onnx
