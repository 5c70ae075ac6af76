#include "graph/layout/growth.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

tensor::Shape strides_with_spare_capacity(tensor::Shape shape, int axis, const sym::Expr& spare) {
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

class KvCacheFinder {
 public:
  explicit KvCacheFinder(Function& function)
      : function_(function), inputs_(function.inputs()), uses_(tensor::find_uses(function)) {}

  std::vector<module::Growth> run() {
    for (int output = 0; output < std::ssize(function_.outputs); ++output) {
      if (!add_growing_cache(output)) add_static_cache(output);
    }
    return std::move(growths_);
  }

 private:
  // Whether `user` is the only use of its first operand, and so may overwrite it.
  bool consumes(Value user) const {
    const std::vector<Value>& operands = function_[user].operands;
    return uses_[operands[0]].only_user() == user && std::ranges::count(operands, operands[0]) == 1;
  }

  module::Growth& add_growth(int axis, const sym::Expr& length) {
    const std::string name = fmt::format("growth.{}.", growths_.size());
    return growths_.emplace_back(module::Growth{
        axis, length, sym::symbol(name + "in_place", {0, 1}), sym::symbol(name + "spare")});
  }

  void add_pair(module::Growth& growth, Value input, int output) const {
    growth.inputs.push_back(static_cast<int>(std::ranges::find(inputs_, input) - inputs_.begin()));
    growth.outputs.push_back(output);
  }

  // A growing KV cache: the output is concat(past, new), or a write into that concat. Such a write
  // may overwrite the rows of the past, so it requires that nothing else reads them.
  bool add_growing_cache(int output) {
    const Value value = function_.outputs[output].value;
    Op& present = function_[value];
    const Value concat = tensor::writes_destination(present) ? present.operands[0] : value;
    Op& joined = function_[concat];
    if (!extends_an_input(function_, joined)) return false;
    if (concat != value && !(consumes(value) && consumes(concat))) return false;
    const int axis = joined.axis;
    const sym::Expr length = joined.shape[axis];
    // The caches of all layers share one Growth. Their strides then have the same symbols, so the
    // layers can share kernels.
    const auto known = std::ranges::find_if(growths_, [&](const module::Growth& growth) {
      return growth.axis == axis && growth.length == length;
    });
    module::Growth& growth = known != growths_.end() ? *known : add_growth(axis, length);
    Op& past = function_[joined.operands[0]];
    present.strides = joined.strides =
        strides_with_spare_capacity(joined.shape, axis, growth.spare);
    past.strides = strides_with_spare_capacity(
        past.shape, axis, growth.in_place * (length - past.shape[axis] + growth.spare));
    add_pair(growth, joined.operands[0], output);
    return true;
  }

  // A static KV cache: the output is an input after writes, and nothing else reads that input. It
  // is recorded as a Growth along axis 0 with nothing appended, since spare capacity on the
  // outermost axis changes no stride.
  void add_static_cache(int output) {
    Value value = function_.outputs[output].value;
    const tensor::Shape& shape = function_[value].shape;
    bool is_in_order = false;  // Whether only reshapes lie between a write and `value`.
    for (; function_[value].kind != OpKind::input; value = function_[value].operands[0]) {
      const Op& op = function_[value];
      const bool writes = tensor::writes_destination(op);
      if (!writes && op.kind != OpKind::reshape && op.kind != OpKind::view) return;
      is_in_order = (writes || (is_in_order && op.kind == OpKind::reshape)) && consumes(value);
    }
    const Op& input = function_[value];
    if (!is_in_order || shape.empty() || input.shape != shape || input.strides) return;
    add_pair(add_growth(0, shape[0]), value, output);
  }

  Function& function_;
  std::vector<Value> inputs_;
  std::vector<tensor::Uses> uses_;
  std::vector<module::Growth> growths_;
};

}  // namespace

std::vector<module::Growth> reserve_kv_cache_capacity(Function& function) {
  return KvCacheFinder(function).run();
}

}  // namespace anyshape::graph
