// One operator in terms of another.

#include "onnx/import/node.h"
#include "onnx/import/scope.h"
#include "onnx/operators/registry.h"
#include "onnx/proto/proto.h"

namespace anyshape::onnx {

Tensor Node::apply(std::string_view type, const std::vector<Tensor>& operands, int version) {
  std::vector<std::string> names(operands.size());
  NodeProto proto = proto_;
  proto.inputs.clear();
  proto.outputs.resize(1);
  Context context = scope_.context();
  context.opset = version;
  const GraphProto no_nodes;
  Scope scope(no_nodes, context, &scope_);
  for (size_t i = 0; i < operands.size(); ++i) {
    names[i] = fmt::format("operand {}", i);
    proto.inputs.emplace_back(names[i]);
    scope.define(names[i], operands[i].value);
  }
  Node other(proto, scope);
  other.attribute_is_used_ = attribute_is_used_;
  find_operator("", type)(other);
  attribute_is_used_ = other.attribute_is_used_;
  return builder.get(std::get<tensor::Value>(other.results_.at(0)));
}

}  // namespace anyshape::onnx
