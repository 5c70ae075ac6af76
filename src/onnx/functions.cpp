#include "onnx/functions.h"

#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace anyshape::onnx {
namespace {

constexpr int deepest_call = 64;
constexpr size_t most_made_names = 1 << 21;

const AttributeProto* find_attribute(const std::vector<AttributeProto>& attributes,
                                     std::string_view name) {
  for (const AttributeProto& attribute : attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

/// One call's copy of a function's body.
class Instance {
 public:
  Instance(ModelProto& model, const FunctionProto& function, const NodeProto& call)
      : model_(model), function_(function), call_(call) {
    const GraphProto& body = function.body;
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size()) {
      fail(ErrorCode::invalid_model, "{} has more inputs or outputs than its function",
           describe(call));
    }
    names_[""] = "";
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      names_[body.inputs[i].name] = i < call.inputs.size() ? call.inputs[i] : "";
    }
  }

  std::vector<NodeProto> nodes() {
    GraphProto body = copy(function_.body);
    for (size_t i = 0; i < call_.outputs.size(); ++i) {
      if (call_.outputs[i].empty()) continue;
      body.nodes.push_back({.name = call_.name,
                            .type = "Identity",
                            .inputs = {body.outputs[i].name},
                            .outputs = {call_.outputs[i]}});
    }
    return std::move(body.nodes);
  }

 private:
  std::string_view keep(std::string text) {
    return model_.made_names.emplace_back(std::move(text));
  }

  void rename(std::string_view& name) {
    const auto [entry, is_new] = names_.try_emplace(name);
    if (is_new)
      entry->second = keep(fmt::format("{}/{}#{}", call_.type, name, model_.made_names.size()));
    name = entry->second;
  }

  GraphProto copy(GraphProto graph) {
    for (ValueInfoProto& input : graph.inputs) rename(input.name);
    for (ValueInfoProto& output : graph.outputs) rename(output.name);
    for (const auto& entry : std::exchange(graph.initializers, {})) {
      std::string_view name = entry.first;
      rename(name);
      graph.initializers[name] = entry.second;
    }
    const std::string caller = call_.name.empty() ? fmt::format("{} {}", call_.type, call_.position)
                                                  : std::string(call_.name);
    for (NodeProto& node : graph.nodes) {
      node.name = keep(node.name.empty() ? fmt::format("{}/{}", caller, node.position)
                                         : fmt::format("{}/{}", caller, node.name));
      for (std::string_view& name : node.inputs) rename(name);
      for (std::string_view& name : node.outputs) rename(name);
      node.attributes = resolve(node.attributes);
    }
    return graph;
  }

  /// A reference to an attribute that is neither given nor has a default is left out.
  std::vector<AttributeProto> resolve(const std::vector<AttributeProto>& attributes) {
    std::vector<AttributeProto> resolved;
    for (const AttributeProto& attribute : attributes) {
      const AttributeProto* source = &attribute;
      if (!attribute.reference.empty()) {
        source = find_attribute(call_.attributes, attribute.reference);
        if (source == nullptr) source = find_attribute(function_.defaults, attribute.reference);
        if (source == nullptr) continue;
      }
      resolved.emplace_back(*source).name = attribute.name;
      if (source == &attribute && attribute.graph != nullptr) {
        resolved.back().graph = std::make_shared<GraphProto>(copy(*attribute.graph));
      }
    }
    return resolved;
  }

  ModelProto& model_;
  const FunctionProto& function_;
  const NodeProto& call_;
  std::map<std::string_view, std::string_view> names_;
};

class Inliner {
 public:
  explicit Inliner(ModelProto& model) : model_(model) {
    for (const FunctionProto& function : model.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  void expand(GraphProto& graph, int depth) {
    for (NodeProto& node : std::exchange(graph.nodes, {})) add(graph, std::move(node), depth);
  }

 private:
  void add(GraphProto& graph, NodeProto node, int depth) {
    if (depth > deepest_call || model_.made_names.size() > most_made_names) {
      fail(ErrorCode::invalid_model, "the model's functions call themselves, or too many others");
    }
    const auto found = functions_.find({node.domain, node.type, node.overload});
    if (found != functions_.end()) {
      if (model_.opset == 0) model_.opset = found->second->opset;
      for (NodeProto& inner : Instance(model_, *found->second, node).nodes()) {
        add(graph, std::move(inner), depth + 1);
      }
      return;
    }
    for (AttributeProto& attribute : node.attributes) {
      if (attribute.graph == nullptr) continue;
      // A graph that was passed to a function may now have several users.
      attribute.graph = std::make_shared<GraphProto>(*attribute.graph);
      expand(*attribute.graph, depth + 1);
    }
    node.position = static_cast<int>(graph.nodes.size());
    graph.nodes.push_back(std::move(node));
  }

  ModelProto& model_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*>
      functions_;
};

}  // namespace

void inline_functions(ModelProto& model) {
  if (!model.functions.empty()) Inliner(model).expand(model.graph, 0);
}

}  // namespace anyshape::onnx
