#include "cli/every_value.h"

#include <fmt/core.h>

#include <protozero/pbf_writer.hpp>

#include "onnx/import/order.h"
#include "onnx/proto/wire.h"

namespace anyshape::cli {
namespace {

// Of ModelProto, GraphProto and ValueInfoProto.
constexpr uint32_t graph_field = 7;
constexpr uint32_t output_field = 12;
constexpr uint32_t name_field = 1;

// The fields of `message` but those numbered `field`, of which the last goes to `last`.
std::string without(std::string_view message, uint32_t field, std::string_view& last) {
  std::string kept;
  protozero::pbf_reader reader = onnx::wire::open(message);
  for (const char* first = message.data(); reader.next(); first = reader.data().data()) {
    if (reader.tag_and_type() == onnx::wire::nested(field)) {
      last = onnx::wire::text(reader);
    } else {
      reader.skip();
      kept.append(first, reader.data().data());
    }
  }
  return kept;
}

}  // namespace

EveryValue with_every_value(const Bytes& model) {
  onnx::ModelProto parsed = onnx::parse_model(model);
  onnx::order_nodes(parsed.graph);
  std::string_view part;
  std::string text = without(model.text(), graph_field, part);
  std::string graph = without(part, output_field, part);
  EveryValue result;
  for (const onnx::NodeProto& node : parsed.graph.nodes) {
    for (const std::string_view name : node.outputs) {
      if (name.empty()) continue;
      std::string output;
      protozero::pbf_writer(output).add_string(name_field, name.data(), name.size());
      protozero::pbf_writer(graph).add_message(output_field, output);
      result.origins.push_back(fmt::format("'{}' of {}", name, describe(node)));
    }
  }
  protozero::pbf_writer(text).add_message(graph_field, graph);
  result.model = Bytes::copy(text.data(), text.size());
  return result;
}

}  // namespace anyshape::cli
