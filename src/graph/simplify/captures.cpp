#include "graph/simplify/captures.h"

#include <algorithm>

#include "tensor/rewrite.h"
#include "tensor/statements.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

// `replace` gets the region so far, each input and its position among the operands.
void rewrite_inputs(Op& op, const std::function<Value(Function&, Op, int)>& replace) {
  tensor::rewrite_regions(op, [&](Function& region) {
    int position = 0;
    tensor::rewrite_ops(region, [&](Function& result, Op inner, Value) {
      if (inner.kind != OpKind::input) return result.add(std::move(inner));
      return replace(result, std::move(inner), position++);
    });
  });
}

}  // namespace

void sink_captures(const Function& function, const std::vector<bool>& constant, Op& op) {
  const int carried = tensor::carried_count(op);
  const std::vector<Value> operands = op.operands;
  rewrite_inputs(op, [&](Function& region, Op input, int position) {
    const Value operand = operands[position];
    if (position < carried) return region.add(std::move(input));
    if (constant[operand]) {
      region.add(std::move(input));
      return tensor::copy_values(function, {operand}, region)[0];
    }
    if (function[operand].kind != OpKind::view) return region.add(std::move(input));
    Op view = function[operand];
    op.operands[position] = view.operands[0];
    input.shape = function[view.operands[0]].shape;
    view.operands = {region.add(std::move(input))};
    return region.add(std::move(view));
  });
}

void remove_unused_captures(Op& op) {
  std::vector<bool> used(op.operands.size());
  std::fill_n(used.begin(), tensor::carried_count(op), true);
  for (const auto& region : op.regions) {
    const std::vector<tensor::Uses> uses = tensor::find_uses(*region);
    size_t position = 0;
    for (const Value input : region->inputs()) {
      if (uses[input].is_output || !uses[input].users.empty()) used[position] = true;
      ++position;
    }
  }
  rewrite_inputs(op, [&](Function& region, Op input, int position) {
    return used[position] ? region.add(std::move(input)) : -1;
  });
  std::vector<Value> kept;
  for (size_t position = 0; position < used.size(); ++position) {
    if (used[position]) kept.push_back(op.operands[position]);
  }
  op.operands = std::move(kept);
}

}  // namespace anyshape::graph
