#include "tensor/rewrite.h"

#include <algorithm>
#include <map>
#include <utility>

namespace anyshape::tensor {
namespace {

bool has_check(const Op& op) {
  return op.kind == OpKind::check ||
         std::any_of(op.regions.begin(), op.regions.end(), [](const auto& region) {
           return std::any_of(region->ops.begin(), region->ops.end(), has_check);
         });
}

}  // namespace

Op with_operands(Op op, const std::function<Value(Value)>& renamed) {
  bool changed = false;
  for (Value& operand : op.operands) {
    const Value old = std::exchange(operand, renamed(operand));
    changed = changed || old != operand;
  }
  if (changed && op.kind == OpKind::compute) {
    op.body = rewrite(op.body, [&](ScalarNode node) {
      if (node.op == ScalarOp::load) node.source = renamed(node.source);
      return make(std::move(node));
    });
  }
  return op;
}

void rewrite_ops(Function& function, const std::function<Value(Function&, Op, Value)>& replace) {
  Function result{{}, function.outputs, function.checks, function.index_sites};
  std::vector<Value> renamed(function.size(), -1);
  for (Value value = 0; value < function.size(); ++value) {
    Op op = with_operands(function[value], [&](Value operand) { return renamed[operand]; });
    renamed[value] = replace(result, std::move(op), value);
  }
  for (Output& output : result.outputs) output.value = renamed[output.value];
  function = std::move(result);
}

void rewrite_regions(Function& function, const std::function<void(Function&)>& pass) {
  for (Op& op : function.ops) rewrite_regions(op, pass);
}

void rewrite_regions(Op& op, const std::function<void(Function&)>& pass) {
  for (auto& region : op.regions) {
    Function changed = *region;
    pass(changed);
    region = std::make_shared<const Function>(std::move(changed));
  }
}

void share_index_sites(Function& function) {
  rewrite_regions(function, [&](Function& region) {
    region.index_sites = function.index_sites;
    share_index_sites(region);
  });
}

std::vector<Value> copy_values(const Function& from, std::vector<Value> values, Function& to) {
  std::map<Value, Value> renamed;
  for (std::vector<Value> pending = values; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!renamed.emplace(value, -1).second) continue;
    pending.insert(pending.end(), from[value].operands.begin(), from[value].operands.end());
  }
  for (auto& [value, copy] : renamed) {
    copy = to.add(with_operands(from[value], [&](Value old) { return renamed.at(old); }));
  }
  for (Value& value : values) value = renamed.at(value);
  return values;
}

void remove_dead_ops(Function& function) {
  std::vector<bool> live(function.size());
  for (const Output& output : function.outputs) live[output.value] = true;
  for (Value value = function.size(); value-- > 0;) {
    const Op& op = function[value];
    const bool binds = !op.binds.empty() && op.kind != OpKind::loop;
    if (op.kind == OpKind::input || binds || has_check(op)) live[value] = true;
    if (!live[value]) continue;
    for (const Value operand : op.operands) live[operand] = true;
  }
  for (Value value = 0; value < function.size(); ++value) {
    Op& op = function[value];
    if (op.kind == OpKind::result) live[value] = live[op.operands[0]];
    if (!live[value]) op = {.kind = OpKind::constant};
  }
  if (std::count(live.begin(), live.end(), false) == 0) return;
  rewrite_ops(function, [&](Function& result, Op op, Value old) {
    return live[old] ? result.add(std::move(op)) : -1;
  });
}

std::vector<Uses> find_uses(const Function& function) {
  std::vector<Uses> uses(function.size());
  for (Value value = 0; value < function.size(); ++value) {
    for (const Value operand : function[value].operands) {
      std::vector<Value>& users = uses[operand].users;
      if (users.empty() || users.back() != value) users.push_back(value);
    }
  }
  for (const Output& output : function.outputs) uses[output.value].is_output = true;
  return uses;
}

void add_origins(Op& op, const Op& from) {
  auto place = op.origins.begin();
  for (const std::string& origin : from.origins) {
    if (std::count(op.origins.begin(), op.origins.end(), origin) == 0) {
      place = op.origins.insert(place, origin) + 1;
    }
  }
}

}  // namespace anyshape::tensor
