#include "onnx/import/scope.h"

#include <algorithm>
#include <set>

#include "base/progress.h"
#include "onnx/import/widen.h"
#include "onnx/proto/proto.h"
#include "onnx/proto/tensor_reader.h"

namespace anyshape::onnx {
namespace {

void check_limits(const Operand& result, Builder& builder) {
  size_t listed = 0;
  if (const auto* value = std::get_if<tensor::Value>(&result)) {
    require_rank_limit(builder.get(*value).shape.size(), "its result");
  } else if (const auto* sequence = std::get_if<Sequence>(&result)) {
    listed = sequence->size();
  } else if (const auto* open = std::get_if<OpenSequence>(&result)) {
    listed = open->stretches.size();
  }
  if (listed > most_listed_tensors) {
    unsupported("its sequence has more tensors than the limit of {}", most_listed_tensors);
  }
}

}  // namespace

void Scope::define(std::string_view name, Operand operand) {
  operands_.insert_or_assign(name, std::move(operand));
}

Operand Scope::look_up(std::string_view name) {
  if (const auto found = operands_.find(name); found != operands_.end()) return found->second;
  if (const auto found = graph_.initializers.find(name); found != graph_.initializers.end()) {
    const Tensor constant = context_.builder.constant(context_.tensors.read(found->second));
    define(name, constant.value);
    return constant.value;
  }
  if (const auto found = missing_.find(name); found != missing_.end()) {
    unsupported("the output '{}' of {} is not supported", name, describe(*found->second));
  }
  if (parent_ == nullptr) internal_error("'{}' is read before it is defined", name);
  return parent_->look_up(name);
}

bool Scope::is_model_input(std::string_view name) const {
  if (parent_ != nullptr) return !operands_.contains(name) && parent_->is_model_input(name);
  return std::ranges::count(graph_.inputs, name, &ValueInfoProto::name) > 0;
}

bool Scope::is_output(std::string_view name) const {
  std::set<std::string_view> names{name};
  for (const NodeProto& node : graph_.nodes) {
    if (node.type == "Identity" && !node.inputs.empty() && names.contains(node.inputs[0])) {
      names.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return std::ranges::any_of(
      graph_.outputs, [&](const ValueInfoProto& output) { return names.contains(output.name); });
}

void Scope::import_node(const NodeProto& proto) {
  std::vector<Operand> results = run_operator(proto, *this);
  for (size_t i = 0; i < proto.outputs.size(); ++i) {
    if (i < results.size()) {
      check_limits(results[i], context_.builder);
      define(proto.outputs[i], std::move(results[i]));
    } else {
      missing_.emplace(proto.outputs[i], &proto);
    }
  }
}

std::vector<Operand> Scope::run() {
  if (parent_ != nullptr) {
    context_.subgraph_nodes_left -= static_cast<int>(graph_.nodes.size()) + 1;
    if (context_.subgraph_nodes_left < 0) {
      unsupported(
          "with its loops unrolled, the model's subgraphs have more nodes than the limit of {}",
          most_subgraph_nodes);
    }
  }
  Facts& facts = context_.builder.facts();
  const std::string outer_origin = facts.origin();
  for (const NodeProto& proto : graph_.nodes) {
    report_step();
    facts.set_origin(describe(proto));
    try {
      import_node(proto);
    } catch (Error& error) {
      // The error is changed in place, so that it keeps its dynamic type.
      error = Error(error.code(), fmt::format("{}: {}", describe(proto), error.what()));
      throw;
    }
  }
  facts.set_origin(outer_origin);
  std::vector<Operand> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const ValueInfoProto& output : graph_.outputs) outputs.push_back(look_up(output.name));
  return outputs;
}

}  // namespace anyshape::onnx
