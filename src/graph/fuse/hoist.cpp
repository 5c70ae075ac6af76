#include "graph/fuse/hoist.h"

#include <algorithm>
#include <string>

#include "graph/analysis/access.h"
#include "graph/simplify/simplify.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

Op prepared_input(std::string name, const Op& value) {
  Op input = tensor::input_op(std::move(name), value.type, value.shape);
  input.strides = value.strides;
  return input;
}

// Moves the constant work of each region in front of its operation, which captures the results.
void hoist_from_regions(Function& function) {
  std::vector<Value> moved;
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value) {
    const auto capture_the_rest = [&](Function& region) {
      for (size_t next = region.inputs().size(); next < op.operands.size(); ++next) {
        region.add(prepared_input("unused", result[op.operands[next]]));
      }
    };
    tensor::rewrite_regions(op, [&](Function& region) {
      capture_the_rest(region);
      const Function prepare = hoist_constants(region);
      std::vector<Value> values;
      values.reserve(prepare.outputs.size());
      for (const tensor::Output& output : prepare.outputs) values.push_back(output.value);
      for (const Value value : tensor::copy_values(prepare, values, result)) {
        // Branches often pack the same weights.
        const auto twin = std::ranges::find_if(
            moved, [&](Value other) { return same_work(result, value, other); });
        op.operands.push_back(twin != moved.end() ? *twin : moved.emplace_back(value));
      }
    });
    tensor::rewrite_regions(op, capture_the_rest);
    return result.add(std::move(op));
  });
}

}  // namespace

Function hoist_constants(Function& function) {
  hoist_from_regions(function);
  const std::vector<bool> constant = find_constants(function);
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);

  // Walks back from the outputs, and stops at each stored constant. One that is written straight
  // into an output, or into a concat of the run, has to be written in the run.
  std::vector<bool> reached(function.size());
  std::vector<bool> pinned(function.size());
  std::vector<bool> hoisted(function.size());
  for (Value value = function.size(); value-- > 0;) {
    const Op& op = function[value];
    if (!reached[value] && !uses[value].is_output && !tensor::is_statement(op)) continue;
    const bool stored = op.kind == OpKind::compute || op.kind == OpKind::concat ||
                        op.kind == OpKind::insert || tensor::is_ordered(op);
    hoisted[value] = constant[value] && stored && !pinned[value] && !uses[value].is_output;
    if (hoisted[value]) continue;
    for (const Value operand : op.operands) {
      reached[operand] = true;
      if (op.kind == OpKind::concat) pinned[operand] = true;
    }
  }

  Function prepare{.ops = function.ops, .index_sites = function.index_sites};
  for (Value value = 0; value < function.size(); ++value) {
    if (!constant[value]) prepare[value] = {.kind = OpKind::constant};
  }
  // The model's inputs move to the front, so that the new ones follow them.
  Function run{{}, function.outputs, function.checks, function.index_sites};
  std::vector<Value> renamed(function.size());
  for (const Value input : function.inputs()) renamed[input] = run.add(function[input]);
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (hoisted[value]) {
      const std::string name = "prepared" + std::to_string(prepare.outputs.size());
      prepare.outputs.push_back({name, value});
      renamed[value] = run.add(prepared_input(name, op));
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
