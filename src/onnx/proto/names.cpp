#include "onnx/proto/names.h"

#include <functional>
#include <map>
#include <set>

#include "base/error.h"
#include "base/printable.h"

namespace anyshape::onnx {
namespace {

using Rename = std::function<void(std::string_view& name)>;

void rename_in(ValueInfoProto& port, const Rename& rename) {
  rename(port.name);
  if (!port.shape) return;
  for (module::DeclaredDimension& dimension : *port.shape) {
    std::string_view name = dimension.name;
    rename(name);
    if (name.data() != dimension.name.data()) dimension.name = name;
  }
}

void rename_in(GraphProto& graph, const Rename& rename) {
  for (ValueInfoProto& input : graph.inputs) rename_in(input, rename);
  for (ValueInfoProto& output : graph.outputs) rename_in(output, rename);
  decltype(graph.initializers) initializers;
  for (const auto& [key, tensor] : graph.initializers) {
    std::string_view name = key;
    rename(name);
    initializers.emplace(name, tensor);
  }
  graph.initializers = std::move(initializers);
  for (NodeProto& node : graph.nodes) {
    for (std::string_view& input : node.inputs) rename(input);
    for (std::string_view& output : node.outputs) rename(output);
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) rename_in(*attribute.graph, rename);
    }
  }
}

void rename_in(ModelProto& model, const Rename& rename) {
  rename_in(model.graph, rename);
  for (FunctionProto& function : model.functions) rename_in(function.body, rename);
}

void spell_names(ModelProto& model) {
  std::map<std::string, std::string_view, std::less<>> new_names;
  rename_in(model, [&](std::string_view& name) {
    if (as_utf8(name) != name) new_names.try_emplace(std::string(name));
  });
  if (new_names.empty()) return;

  std::set<std::string_view> taken;
  rename_in(model, [&](std::string_view& name) { taken.insert(name); });
  for (auto& [bytes, new_name] : new_names) {
    std::string& text = model.made_names.emplace_back(as_utf8(bytes));
    while (taken.contains(text)) text += '_';
    new_name = *taken.insert(text).first;
  }
  rename_in(model, [&](std::string_view& name) {
    if (const auto found = new_names.find(name); found != new_names.end()) name = found->second;
  });
}

void refuse_false_sequences(const GraphProto& graph) {
  std::set<std::string_view> outputs;
  for (const ValueInfoProto& output : graph.outputs) outputs.insert(output.name);
  for (const std::string_view name : outputs) {
    for (const std::string_view suffix : {module::shapes_suffix, module::keys_suffix}) {
      if (name.ends_with(suffix) && outputs.contains(name.substr(0, name.size() - suffix.size()))) {
        fail(ErrorCode::unsupported,
             "output '{}' has a name that is kept for the {} of a sequence; rename it", name,
             suffix.substr(1));
      }
    }
  }
}

}  // namespace

void make_names_text(ModelProto& model) {
  spell_names(model);
  refuse_false_sequences(model.graph);
}

}  // namespace anyshape::onnx
