#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnx/import/node.h"
#include "onnx/limits.h"

namespace anyshape::onnx {

struct GraphProto;
class TensorReader;

/// What all the graphs of a model share during one pass.
struct Context {
  Builder& builder;
  TensorReader& tensors;
  int opset = 0;
  int subgraph_nodes_left = most_subgraph_nodes;
};

/// One execution of a graph whose nodes are in order: the values of its names.
class Scope {
 public:
  Scope(const GraphProto& graph, Context& context, Scope* parent = nullptr)
      : graph_(graph), context_(context), parent_(parent) {}

  Context& context() const { return context_; }
  void define(std::string_view name, Operand operand);
  Operand look_up(std::string_view name);
  bool is_model_input(std::string_view name) const;
  /// Whether `name` is an output of this graph, directly or through Identity nodes.
  bool is_output(std::string_view name) const;
  /// Imports the nodes, once the inputs are defined, and gives the outputs.
  std::vector<Operand> run();

 private:
  void import_node(const NodeProto& proto);

  const GraphProto& graph_;
  Context& context_;
  Scope* parent_;
  std::unordered_map<std::string_view, Operand> operands_;
  /// Outputs that their operators do not give, which is no error unless one is read.
  std::unordered_map<std::string_view, const NodeProto*> missing_;
};

}  // namespace anyshape::onnx
