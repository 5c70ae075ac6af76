#include "graph/hoist.h"

#include <string>

#include "graph/access.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

Function hoist_constants(Function& function) {
  const std::vector<bool> constant = find_constants(function);
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);

  // Walks back from the outputs, and stops at each stored constant. One that is written straight
  // into an output, or into a concat of the run, has to be written in the run.
  std::vector<bool> reached(function.size());
  std::vector<bool> pinned(function.size());
  std::vector<bool> hoisted(function.size());
  for (Value value = function.size(); value-- > 0;) {
    const Op& op = function[value];
    if (!reached[value] && !uses[value].is_output) continue;
    const bool stored = op.kind == OpKind::compute || op.kind == OpKind::concat;
    hoisted[value] = constant[value] && stored && !pinned[value] && !uses[value].is_output;
    if (hoisted[value]) continue;
    for (const Value operand : op.operands) {
      reached[operand] = true;
      if (op.kind == OpKind::concat) pinned[operand] = true;
    }
  }

  Function prepare{.ops = function.ops, .index_sites = function.index_sites};
  for (const Value input : function.inputs()) prepare[input].kind = OpKind::constant;
  // The model's inputs move to the front, so that the new ones follow them.
  Function run{{}, function.outputs, function.checks, function.index_sites};
  std::vector<Value> renamed(function.size());
  for (const Value input : function.inputs()) renamed[input] = run.add(function[input]);
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (hoisted[value]) {
      const std::string name = "prepared" + std::to_string(prepare.outputs.size());
      prepare.outputs.push_back({name, value});
      Op input = tensor::input_op(name, op.type, op.shape);
      input.strides = op.strides;
      renamed[value] = run.add(std::move(input));
    } else if (op.kind != OpKind::input) {
      renamed[value] = run.add(tensor::with_operands(op, [&](Value old) { return renamed[old]; }));
    }
  }
  for (tensor::Output& output : run.outputs) output.value = renamed[output.value];
  function = std::move(run);
  tensor::remove_dead_ops(function);
  tensor::remove_dead_ops(prepare);
  return prepare;
}

}  // namespace anyshape::graph
