#include "onnx/proto/proto.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "onnx/limits.h"
#include "onnx/proto/format_sniffing.h"
#include "onnx/proto/wire.h"

namespace anyshape::onnx {
namespace {

using protozero::pbf_reader;
using namespace wire;

/// How far the reading of a file has come towards its limits.
struct ParseCounts {
  size_t nodes = 0;
  int depth = 0;
};

GraphProto parse_graph(pbf_reader reader, ParseCounts& counts);

std::string_view text_field(pbf_reader reader, uint32_t field) {
  std::string_view found;
  while (reader.next(field, protozero::pbf_wire_type::length_delimited)) found = text(reader);
  return found;
}

int64_t integer_field(pbf_reader reader, uint32_t field) {
  int64_t found = 0;
  while (reader.next(field, protozero::pbf_wire_type::varint)) found = reader.get_int64();
  return found;
}

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

AttributeProto parse_attribute(pbf_reader reader, ParseCounts& counts) {
  using Kind = AttributeProto::Kind;
  AttributeProto attribute;
  int64_t declared = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case nested(1):
        attribute.name = text(reader);
        break;
      case fixed32(2):
        attribute.kind = Kind::real;
        attribute.real = reader.get_float();
        break;
      case varint(3):
        attribute.kind = Kind::integer;
        attribute.integer = reader.get_int64();
        break;
      case nested(4):
      case nested(5):
        attribute.kind = reader.tag() == 4 ? Kind::text : Kind::tensor;
        attribute.bytes = text(reader);
        break;
      case nested(6):
        attribute.kind = Kind::graph;
        if (++counts.depth > deepest_nesting) {
          fail(ErrorCode::unsupported, "the model's subgraphs nest deeper than the limit of {}",
               deepest_nesting);
        }
        attribute.graph = std::make_shared<GraphProto>(parse_graph(reader.get_message(), counts));
        --counts.depth;
        break;
      case fixed32(7):
        attribute.kind = Kind::reals;
        attribute.reals.push_back(reader.get_float());
        break;
      case nested(7):
        attribute.kind = Kind::reals;
        for (const float value : reader.get_packed_float()) attribute.reals.push_back(value);
        break;
      case varint(8):
      case nested(8):
        attribute.kind = Kind::integers;
        append_integers(reader, attribute.integers);
        break;
      case nested(9):
        attribute.kind = Kind::texts;
        attribute.texts.push_back(text(reader));
        break;
      case nested(21):
        attribute.reference = text(reader);
        break;
      case nested(22):
        attribute.kind = Kind::other;
        attribute.bytes = text(reader);
        break;
      case varint(20):
        declared = reader.get_int64();
        break;
      default:
        reader.skip();
    }
  }
  if (declared > 0) {
    attribute.kind = static_cast<Kind>(std::min(declared, static_cast<int64_t>(Kind::other)));
  }
  return attribute;
}

NodeProto next_node(const GraphProto& graph, ParseCounts& counts) {
  if (++counts.nodes > most_nodes) {
    fail(ErrorCode::unsupported, "the model has more nodes than the limit of {}", most_nodes);
  }
  return {.position = static_cast<int>(graph.nodes.size())};
}

/// It becomes a Constant node.
void add_sparse_initializer(GraphProto& graph, std::string_view message, ParseCounts& counts) {
  NodeProto node = next_node(graph, counts);
  node.name = text_field(open(text_field(open(message), 1)), 8);
  node.type = "Constant";
  node.outputs = {node.name};
  node.attributes = {
      {.name = "sparse_value", .kind = AttributeProto::Kind::other, .bytes = message}};
  // Some tools list every initializer as an input too.
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) { return input.name == node.name; });
  graph.nodes.push_back(std::move(node));
}

void add_node(GraphProto& graph, pbf_reader reader, ParseCounts& counts) {
  NodeProto node = next_node(graph, counts);
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case nested(1):
        node.inputs.push_back(text(reader));
        break;
      case nested(2):
        node.outputs.push_back(text(reader));
        break;
      case nested(3):
        node.name = text(reader);
        break;
      case nested(4):
        node.type = text(reader);
        break;
      case nested(5):
        if (node.attributes.size() == most_attributes) {
          fail(ErrorCode::unsupported, "{} has more attributes than the limit of {}",
               describe(node), most_attributes);
        }
        node.attributes.push_back(parse_attribute(reader.get_message(), counts));
        break;
      case nested(7):
        node.domain = canonical_domain(text(reader));
        break;
      case nested(8):
        node.overload = text(reader);
        break;
      default:
        reader.skip();
    }
  }
  graph.nodes.push_back(std::move(node));
}

module::DeclaredDimension parse_dimension(pbf_reader reader) {
  module::DeclaredDimension dimension;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1):
        dimension = {.size = std::max<int64_t>(reader.get_int64(), -1)};
        break;
      case nested(2):
        dimension = {.name = reader.get_string()};
        break;
      default:
        reader.skip();
    }
  }
  return dimension;
}

void parse_tensor_type(pbf_reader reader, ValueInfoProto& info) {
  info.element_type = integer_field(reader, 1);
  while (reader.next(2, protozero::pbf_wire_type::length_delimited)) {
    pbf_reader dimensions = reader.get_message();
    info.shape.emplace();
    while (dimensions.next(1, protozero::pbf_wire_type::length_delimited)) {
      info.shape->push_back(parse_dimension(dimensions.get_message()));
    }
  }
}

/// The kind of a container, of TypeProto's `field`, within a value of the kind `outer`.
ValueKind nested_kind(ValueKind outer, uint32_t field) {
  using enum ValueKind;
  if (field == 4) return outer == tensor ? sequence : outer == optional ? optional_sequence : other;
  if (field == 5) return outer == tensor ? map : outer == sequence ? sequence_of_maps : other;
  return field == 9 && outer == tensor ? optional : other;
}

void parse_type(pbf_reader type, ValueInfoProto& info) {
  while (info.kind != ValueKind::other && type.next()) {
    const uint32_t field = type.tag_and_type();
    if (field == nested(1)) {
      parse_tensor_type(type.get_message(), info);
    } else if (field == nested(4) || field == nested(5) || field == nested(8) ||
               field == nested(9)) {
      info.kind = nested_kind(info.kind, type.tag());
      const pbf_reader container = type.get_message();
      if (field == nested(5)) info.key_type = integer_field(container, 1);
      parse_type(open(text_field(container, field == nested(5) ? 2 : 1)), info);
    } else {
      type.skip();
    }
  }
}

ValueInfoProto parse_value_info(const pbf_reader& reader) {
  ValueInfoProto info{.name = text_field(reader, 1)};
  parse_type(open(text_field(reader, 2)), info);
  return info;
}

GraphProto parse_graph(pbf_reader reader, ParseCounts& counts) {
  GraphProto graph;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case nested(1):
        add_node(graph, reader.get_message(), counts);
        break;
      case nested(2):
        graph.name = text(reader);
        break;
      case nested(5): {
        const std::string_view tensor = text(reader);
        graph.initializers[text_field(open(tensor), 8)] = tensor;
        break;
      }
      case nested(10):
        graph.description = text(reader);
        break;
      case nested(11):
        graph.inputs.push_back(parse_value_info(reader.get_message()));
        break;
      case nested(12):
        graph.outputs.push_back(parse_value_info(reader.get_message()));
        break;
      case nested(15):
        add_sparse_initializer(graph, text(reader), counts);
        break;
      default:
        reader.skip();
    }
  }
  return graph;
}

/// Sets `version` only for ONNX's own domain.
void parse_opset(const pbf_reader& opset, int& version) {
  if (!canonical_domain(text_field(opset, 1)).empty()) return;
  version = static_cast<int>(std::clamp<int64_t>(integer_field(opset, 2), 0, 1 << 30));
}

FunctionProto parse_function(pbf_reader reader, ParseCounts& counts) {
  FunctionProto function{canonical_domain(text_field(reader, 10)), text_field(reader, 1),
                         text_field(reader, 13)};
  GraphProto& body = function.body;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case nested(4):
        body.inputs.push_back({.name = text(reader)});
        break;
      case nested(5):
        body.outputs.push_back({.name = text(reader)});
        break;
      case nested(7):
        add_node(body, reader.get_message(), counts);
        break;
      case nested(9):
        parse_opset(reader.get_message(), function.opset);
        break;
      case nested(11):
        function.defaults.push_back(parse_attribute(reader.get_message(), counts));
        break;
      default:
        reader.skip();
    }
  }
  return function;
}

std::optional<ModelProto> parse_model_fields(pbf_reader reader) {
  ModelProto model;
  module::Signature& signature = model.signature;
  ParseCounts counts;
  bool has_graph = false;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1):
        model.ir_version = reader.get_int64();
        break;
      case nested(2):
        signature.producer_name = text(reader);
        break;
      case nested(4):
        signature.domain = text(reader);
        break;
      case varint(5):
        signature.version = reader.get_int64();
        break;
      case nested(6):
        signature.description = text(reader);
        break;
      case nested(7):
        model.graph = parse_graph(reader.get_message(), counts);
        has_graph = true;
        break;
      case nested(8):
        parse_opset(reader.get_message(), model.opset);
        break;
      case nested(25):
        model.functions.push_back(parse_function(reader.get_message(), counts));
        break;
      case nested(14): {
        const pbf_reader entry = reader.get_message();
        signature.metadata[std::string(text_field(entry, 1))] = text_field(entry, 2);
        break;
      }
      default:
        reader.skip();
    }
  }
  if (!has_graph) return std::nullopt;
  signature.graph_name = model.graph.name;
  signature.graph_description = model.graph.description;
  return model;
}

}  // namespace

std::string describe(const NodeProto& node) {
  if (node.name.empty()) return fmt::format("node {} ({})", node.position, node.type);
  // Every kernel and check that comes of the node keeps this text.
  const std::string name = printable(node.name);
  const std::string_view start = clipped(name, 400);
  return fmt::format("node '{}{}' ({})", start, start == name ? "" : "...", node.type);
}

ModelProto parse_model(const Bytes& bytes) {
  if (bytes.size == 0) fail(ErrorCode::invalid_model, "the model is empty");
  if (const auto sniffed = sniff_format(bytes.text())) {
    fail(ErrorCode::invalid_model, "this is not an ONNX model, but {}; {}", sniffed->kind,
         sniffed->remedy);
  }
  try {
    if (auto model = parse_model_fields(open(bytes.text()))) return std::move(*model);
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorCode::invalid_model,
         "the model is truncated, or not an ONNX model: a field runs past the end of its {} bytes",
         bytes.size);
  } catch (const protozero::exception&) {
    fail(ErrorCode::invalid_model, "this is not an ONNX model, or it is damaged");
  }
  fail(ErrorCode::invalid_model, "this is not an ONNX model, or it is truncated: it has no graph");
}

}  // namespace anyshape::onnx
