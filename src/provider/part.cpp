#include "provider/part.h"

#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/error.h"

// Field numbers are those of onnx.proto.

namespace anyshape::provider {
namespace {

using protozero::pbf_writer;
using Kind = ort::AttributeKind;

std::string bytes_of(const ort::Attribute* attribute, Kind kind) {
  size_t size = 0;
  // This fails for lack of room, and gives the size.
  const ort::OwnedStatus probe(ort::read_attribute(attribute, kind, nullptr, 0, &size));
  std::string bytes(size, '\0');
  if (size > 0) ort::check(ort::read_attribute(attribute, kind, bytes.data(), size, &size));
  return bytes;
}

template <typename Number>
std::vector<Number> numbers_of(const ort::Attribute* attribute, Kind kind) {
  const std::string bytes = bytes_of(attribute, kind);
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), bytes.size());
  return numbers;
}

// A scalar looks like a tensor of unknown rank, so neither gets a shape.
void write_shape(pbf_writer& type, const ort::TensorInfo* info) {
  const std::vector<int64_t> sizes = ort::dimensions(info);
  if (sizes.empty()) return;
  std::vector<const char*> names(sizes.size());
  ort::check(ort::dimension_names(info, names.data(), names.size()));
  pbf_writer shape(type, 2);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    std::string dimension;
    if (sizes[axis] >= 0) {
      pbf_writer(dimension).add_int64(1, sizes[axis]);
    } else if (names[axis] != nullptr && names[axis][0] != '\0') {
      pbf_writer(dimension).add_string(2, names[axis]);
    }
    shape.add_message(1, dimension);
  }
}

void write_port(pbf_writer port, const ort::ValueInfo* value, bool with_shape) {
  port.add_string(1, ort::value_name(value));
  const ort::TensorInfo* info = tensor_type_of(value);
  if (info == nullptr) return;
  pbf_writer type(port, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, ort::element_type(info));
  if (with_shape) write_shape(tensor, info);
}

class ModelWriter {
 public:
  module::Graph write(const ort::Graph* graph, const Part& part) {
    std::string text;
    pbf_writer model(text);
    model.add_int64(1, ir_version);
    std::vector<const char*> domains(ort::opset_count(graph));
    std::vector<int64_t> versions(domains.size());
    ort::check(ort::opsets(graph, domains.data(), versions.data(), domains.size()));
    for (size_t i = 0; i < domains.size(); ++i) {
      pbf_writer opset(model, 8);
      opset.add_string(1, domains[i]);
      opset.add_int64(2, versions[i]);
    }
    write_graph({model, 7}, part, constants_of(part));
    return {Bytes::copy(text.data(), text.size()), std::move(weights_)};
  }

 private:
  static constexpr int ir_version = 10;
  static constexpr size_t smallest_weight_bytes = 1024;

  static std::vector<const ort::ValueInfo*> constants_of(const Part& part) {
    std::vector<const ort::ValueInfo*> constants;
    std::set<std::string_view> seen;
    for (const ort::Node* node : part.nodes) {
      for (const ort::ValueInfo* value : operands_of(node)) {
        if (ort::is_constant(value) && seen.insert(ort::value_name(value)).second) {
          constants.push_back(value);
        }
      }
    }
    return constants;
  }

  void write_graph(pbf_writer graph, const Part& part,
                   const std::vector<const ort::ValueInfo*>& constants) {
    for (const ort::Node* node : part.nodes) {
      try {
        write_node({graph, 1}, node);
      } catch (const Error& error) {
        fail(error.code(), "node '{}' ({}): {}", label_of(node), ort::node_type(node),
             error.what());
      }
    }
    for (const ort::ValueInfo* constant : constants) {
      write_tensor({graph, 5}, ort::value_name(constant), ort::initial_value(constant), true);
    }
    for (const ort::ValueInfo* input : part.inputs) write_port({graph, 11}, input, true);
    for (const ort::ValueInfo* output : part.outputs) write_port({graph, 12}, output, false);
  }

  void write_node(pbf_writer writer, const ort::Node* node) {
    const auto name_of = [](const ort::ValueInfo* value) {
      return value == nullptr ? "" : ort::value_name(value);
    };
    for (const auto* input : ort::node_inputs(node)) writer.add_string(1, name_of(input));
    for (const auto* output : ort::node_outputs(node)) writer.add_string(2, name_of(output));
    writer.add_string(3, label_of(node));
    writer.add_string(4, ort::node_type(node));
    writer.add_string(7, ort::node_domain(node));
    for (const ort::Attribute* attribute : ort::node_attributes(node)) {
      if (ort::attribute_kind(attribute) != Kind::graph) write_attribute({writer, 5}, attribute);
    }
    std::vector<const ort::Graph*> graphs(ort::subgraph_count(node));
    if (graphs.empty()) return;
    std::vector<const char*> names(graphs.size());
    ort::check(ort::subgraphs(node, graphs.data(), graphs.size(), names.data()));
    for (size_t i = 0; i < graphs.size(); ++i) {
      pbf_writer attribute(writer, 5);
      attribute.add_string(1, names[i]);
      attribute.add_enum(20, 5);
      const ort::Graph* graph = graphs[i];
      write_graph({attribute, 6},
                  {ort::graph_nodes(graph), ort::graph_inputs(graph), ort::graph_outputs(graph)},
                  ort::graph_initializers(graph));
    }
  }

  void write_attribute(pbf_writer writer, const ort::Attribute* attribute) {
    writer.add_string(1, ort::attribute_name(attribute));
    switch (const Kind kind = ort::attribute_kind(attribute)) {
      case Kind::real:
        writer.add_float(2, numbers_of<float>(attribute, kind).at(0));
        return writer.add_enum(20, 1);
      case Kind::integer:
        writer.add_int64(3, numbers_of<int64_t>(attribute, kind).at(0));
        return writer.add_enum(20, 2);
      case Kind::text:
        writer.add_bytes(4, bytes_of(attribute, kind));
        return writer.add_enum(20, 3);
      case Kind::tensor:
        write_tensor({writer, 5}, "", ort::OwnedValue(ort::attribute_tensor(attribute)).get(),
                     false);
        return writer.add_enum(20, 4);
      case Kind::reals:
        for (const float number : numbers_of<float>(attribute, kind)) writer.add_float(7, number);
        return writer.add_enum(20, 6);
      case Kind::integers:
        for (const auto number : numbers_of<int64_t>(attribute, kind)) writer.add_int64(8, number);
        return writer.add_enum(20, 7);
      case Kind::texts: {
        const std::string all = bytes_of(attribute, kind);  // Each ends in a NUL.
        for (size_t first = 0; first < all.size(); first += std::strlen(&all[first]) + 1) {
          writer.add_bytes(9, &all[first]);
        }
        return writer.add_enum(20, 8);
      }
      default:
        fail(ErrorCode::unsupported, "attribute '{}' cannot be read",
             ort::attribute_name(attribute));
    }
  }

  void write_tensor(pbf_writer writer, const char* name, const ort::Value* value, bool lasts) {
    const ort::OwnedTensorInfo info(ort::tensor_info(value));
    const int type = ort::element_type(info.get());
    if (!dtype_from_onnx(type)) fail(ErrorCode::unsupported, "a constant does not hold numbers");
    for (const int64_t size : ort::dimensions(info.get())) writer.add_int64(1, size);
    writer.add_int32(2, type);
    writer.add_string(8, name);
    const Bytes bytes{nullptr, static_cast<const std::byte*>(ort::tensor_data(value)),
                      ort::tensor_bytes(value)};
    if (!lasts || bytes.size < smallest_weight_bytes) {
      return writer.add_bytes(9, std::string(bytes.text()));
    }
    writer.add_enum(14, 1);
    pbf_writer entry(writer, 13);
    entry.add_string(1, "location");
    entry.add_string(2, std::to_string(weights_.size()));
    weights_.push_back(bytes);
  }

  std::vector<Bytes> weights_;
};

}  // namespace

std::vector<const ort::ValueInfo*> operands_of(const ort::Node* node) {
  std::vector<const ort::ValueInfo*> operands = ort::node_inputs(node);
  for (const ort::ValueInfo* captured : ort::node_captures(node)) operands.push_back(captured);
  std::erase(operands, nullptr);
  return operands;
}

std::string label_of(const ort::Node* node) {
  return fmt::format("{}#{}", ort::node_name(node), ort::node_id(node));
}

const ort::TensorInfo* tensor_type_of(const ort::ValueInfo* value) {
  const ort::TypeInfo* type = nullptr;
  try {
    type = ort::value_type(value);
  } catch (const Error&) {
    return nullptr;
  }
  if (type == nullptr || ort::type_kind(type) != ort::TypeKind::tensor) return nullptr;
  return ort::as_tensor_info(type);
}

module::Graph as_model(const ort::Graph* graph, const Part& part) {
  return ModelWriter().write(graph, part);
}

}  // namespace anyshape::provider
