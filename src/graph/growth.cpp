#include "graph/growth.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

tensor::Shape strides_with_room(tensor::Shape shape, int axis, const sym::Expr& spare) {
  shape[axis] += spare;
  return tensor::row_major_strides(shape);
}

bool inputs_decide(const Function& function, const sym::Expr& size) {
  std::set<std::string> open;
  sym::for_each_symbol(size, [&](const sym::Atom& symbol) { open.insert(symbol->name); });
  for (const Value input : function.inputs()) {
    for (const sym::Expr& extent : function[input].shape) {
      if (extent.is_symbol()) open.erase(extent.name());
    }
  }
  return open.empty();
}

bool extends_an_input(const Function& function, const Op& op) {
  if (op.kind != OpKind::concat || op.strides) return false;
  const Op& past = function[op.operands[0]];
  tensor::Shape start = op.shape;
  start[op.axis] = past.shape[op.axis];
  return past.kind == OpKind::input && !past.strides && past.shape[op.axis].is_symbol() &&
         past.shape == start && inputs_decide(function, op.shape[op.axis]);
}

}  // namespace

std::vector<module::Growth> make_room_to_grow(Function& function) {
  const std::vector<Value> inputs = function.inputs();
  std::vector<module::Growth> growths;
  for (int output = 0; output < std::ssize(function.outputs); ++output) {
    Op& present = function[function.outputs[output].value];
    if (!extends_an_input(function, present)) continue;
    const int axis = present.axis;
    const sym::Expr length = present.shape[axis];
    // A model's layers share their symbols, and so their kernels.
    auto growth = std::ranges::find_if(growths, [&](const module::Growth& known) {
      return known.axis == axis && known.length == length;
    });
    if (growth == growths.end()) {
      const std::string name = fmt::format("growth.{}.", growths.size());
      growth = growths.insert(growth, {axis, length, sym::symbol(name + "in_place", {0, 1}),
                                       sym::symbol(name + "spare")});
    }
    Op& past = function[present.operands[0]];
    present.strides = strides_with_room(present.shape, axis, growth->spare);
    past.strides = strides_with_room(
        past.shape, axis, growth->in_place * (length - past.shape[axis] + growth->spare));
    growth->inputs.push_back(
        static_cast<int>(std::ranges::find(inputs, present.operands[0]) - inputs.begin()));
    growth->outputs.push_back(output);
  }
  return growths;
}

}  // namespace anyshape::graph
