#include "onnx/import/functions.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "onnx/limits.h"

namespace anyshape::onnx {
namespace {

[[noreturn]] void refuse_nodes() {
  fail(ErrorCode::unsupported,
       "with its functions inlined, the model has more nodes than the limit of {}", most_nodes);
}

void check_depth(int depth) {
  if (depth <= deepest_nesting) return;
  fail(ErrorCode::unsupported, "the model's calls and subgraphs nest deeper than the limit of {}",
       deepest_nesting);
}

/// Counts what inlining makes, which may be exponential in the size of the file.
class InliningBudget {
 public:
  void charge_bytes(size_t bytes) {
    bytes_ += bytes;
    if (bytes_ <= most_inlined_bytes) return;
    fail(ErrorCode::unsupported,
         "with its functions inlined, the model's names and attributes are above the limit of {} "
         "MiB",
         most_inlined_bytes >> 20U);
  }

  void charge(const AttributeProto& attribute) {
    charge_bytes(sizeof(attribute) + bytes_of(attribute.reals) + bytes_of(attribute.integers) +
                 bytes_of(attribute.texts));
  }

  /// For a copy of `graph`, which shares its subgraphs.
  void charge(const GraphProto& graph) {
    nodes_ += graph.nodes.size();
    if (nodes_ > most_nodes) refuse_nodes();
    charge_bytes(bytes_of(graph.inputs) + bytes_of(graph.outputs) +
                 graph.initializers.size() * 2 * sizeof(std::string_view));
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const ValueInfoProto& port : *ports) {
        if (!port.shape) continue;
        for (const auto& dimension : *port.shape)
          charge_bytes(sizeof(dimension) + dimension.name.size());
      }
    }
    for (const NodeProto& node : graph.nodes) {
      charge_bytes(bytes_of(node.inputs) + bytes_of(node.outputs));
      for (const AttributeProto& attribute : node.attributes) charge(attribute);
    }
  }

 private:
  template <typename T>
  static size_t bytes_of(const std::vector<T>& values) {
    return values.size() * sizeof(T);
  }

  size_t nodes_ = 0;
  size_t bytes_ = 0;
};

const AttributeProto* find_attribute(const std::vector<AttributeProto>& attributes,
                                     std::string_view name) {
  for (const AttributeProto& attribute : attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

/// One call's copy of a function's body.
class InlinedCall {
 public:
  InlinedCall(ModelProto& model, InliningBudget& budget, const FunctionProto& function,
              const NodeProto& call)
      : model_(model), budget_(budget), function_(function), call_(call) {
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
    budget_.charge_bytes(sizeof(std::string) + text.size());
    return model_.made_names.emplace_back(std::move(text));
  }

  void rename(std::string_view& name) {
    const auto [entry, is_new] = names_.try_emplace(name);
    if (is_new) {
      entry->second = keep(fmt::format("{}/{}#{}", call_.type, name, model_.made_names.size()));
    }
    name = entry->second;
  }

  GraphProto copy(GraphProto graph) {
    budget_.charge(graph);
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
        budget_.charge(*source);
      }
      resolved.emplace_back(*source).name = attribute.name;
      if (source == &attribute && attribute.graph != nullptr) {
        resolved.back().graph = std::make_shared<GraphProto>(copy(*attribute.graph));
      }
    }
    return resolved;
  }

  ModelProto& model_;
  InliningBudget& budget_;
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

  void run() {
    if (count_nodes(model_.graph, 0) > most_nodes) refuse_nodes();
    expand(model_.graph, 0);
  }

 private:
  const FunctionProto* callee(const NodeProto& node) const {
    const auto found = functions_.find({node.domain, node.type, node.overload});
    return found == functions_.end() ? nullptr : found->second;
  }

  /// How many nodes inlining goes through, up to just past the limit, without making any. A graph
  /// that is passed to a function counts once, so this is a lower bound, and the Budget makes the
  /// final check.
  size_t count_nodes(const GraphProto& graph, int depth) {
    check_depth(depth);
    size_t count = graph.nodes.size();
    for (const NodeProto& node : graph.nodes) {
      if (const FunctionProto* function = callee(node)) count += count_nodes(*function, depth + 1);
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph != nullptr) count += count_nodes(*attribute.graph, depth + 1);
      }
    }
    return std::min(count, most_nodes + 1);
  }

  size_t count_nodes(const FunctionProto& function, int depth) {
    const auto [entry, is_new] = counts_.try_emplace(&function);
    std::optional<size_t>& count = entry->second;
    if (is_new) count = count_nodes(function.body, depth);
    if (!count)
      fail(ErrorCode::invalid_model, "the model's functions call themselves, through '{}'",
           function.name);
    return *count;
  }

  void expand(GraphProto& graph, int depth) {
    for (NodeProto& node : std::exchange(graph.nodes, {})) add(graph, std::move(node), depth);
  }

  void add(GraphProto& graph, NodeProto node, int depth) {
    check_depth(depth);
    if (const FunctionProto* function = callee(node)) {
      if (model_.opset == 0) model_.opset = function->opset;
      for (NodeProto& inner : InlinedCall(model_, budget_, *function, node).nodes()) {
        add(graph, std::move(inner), depth + 1);
      }
      return;
    }
    for (AttributeProto& attribute : node.attributes) {
      if (attribute.graph == nullptr) continue;
      // A graph that was passed to a function may now have several users.
      if (attribute.graph.use_count() > 1) {
        budget_.charge(*attribute.graph);
        attribute.graph = std::make_shared<GraphProto>(*attribute.graph);
      }
      expand(*attribute.graph, depth + 1);
    }
    node.position = static_cast<int>(graph.nodes.size());
    graph.nodes.push_back(std::move(node));
  }

  ModelProto& model_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*>
      functions_;
  /// Empty while the function is being counted.
  std::map<const FunctionProto*, std::optional<size_t>> counts_;
  InliningBudget budget_;
};

}  // namespace

void inline_functions(ModelProto& model) {
  if (!model.functions.empty()) Inliner(model).run();
}

}  // namespace anyshape::onnx
