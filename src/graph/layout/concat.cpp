#include "graph/layout/concat.h"

#include <algorithm>
#include <map>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/select/winograd.h"
#include "target/tuning/graph.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::Value;

namespace {

void join_nested(Function& function) {
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);
  for (Value value = 0; value < function.size(); ++value) {
    Op& op = function[value];
    if (op.kind != OpKind::concat) continue;
    std::vector<Value> parts;
    for (const Value part : op.operands) {
      const Op& inner = function[part];
      const bool joins = inner.kind == OpKind::concat && inner.axis == op.axis &&
                         uses[part].only_user() == value &&
                         std::count(op.operands.begin(), op.operands.end(), part) == 1;
      if (joins) {
        parts.insert(parts.end(), inner.operands.begin(), inner.operands.end());
      } else {
        parts.push_back(part);
      }
    }
    op.operands = std::move(parts);
  }
  tensor::remove_dead_ops(function);
}

// Whether `value` is a concat that may lie within another. See `assign_layouts`.
bool is_computed_concat(const Function& function, Value value) {
  if (function[value].kind != OpKind::concat) return false;
  while (function[value].kind == OpKind::concat) value = function[value].operands[0];
  return function[value].kind == OpKind::compute;
}

// Where `part` starts in its operand, if it is a view that only narrows that along `axis`.
std::optional<sym::Expr> slice_start(const Function& function, const Op& part, int axis) {
  if (part.kind != OpKind::view) return std::nullopt;
  const tensor::Shape& whole = function[part.operands[0]].shape;
  const tensor::Shape at = tensor::output_axes(part.shape);
  if (whole.size() != at.size()) return std::nullopt;
  for (int other = 0; other < part.rank(); ++other) {
    if (other != axis && (whole[other] != part.shape[other] || part.map[other] != at[other]))
      return std::nullopt;
  }
  return part.map[axis] - at[axis];
}

// Replaces the pieces of a Split, where they follow each other in a concat, by what was split.
void rejoin_slices(const Function& function, Op& concat) {
  std::vector<Value>& parts = concat.operands;
  for (auto first = parts.begin(); first != parts.end(); ++first) {
    if (function[*first].kind != OpKind::view) continue;
    const Value whole = function[*first].operands[0];
    sym::Expr end = 0;
    for (auto last = first;
         last != parts.end() && slice_start(function, function[*last], concat.axis) == end &&
         function[*last].operands[0] == whole;
         ++last) {
      end += function[*last].shape[concat.axis];
      if (end != function[whole].shape[concat.axis]) continue;
      *first = whole;
      parts.erase(first + 1, last + 1);
      break;
    }
  }
}

// In a densely connected network each concat has the parts of the one before, and one more. That
// one then becomes its first part, since a part can lie in only one place.
void nest_prefixes(Function& function) {
  std::map<std::pair<int, std::vector<Value>>, Value> concats;
  for (Value value = 0; value < function.size(); ++value) {
    Op& op = function[value];
    if (op.kind != OpKind::concat) continue;
    rejoin_slices(function, op);
    std::pair prefix(op.axis, op.operands);
    concats.emplace(prefix, value);
    prefix.second.pop_back();
    const auto found = concats.find(prefix);
    if (found != concats.end() && prefix.second.size() > 1)
      op.operands = {found->second, op.operands.back()};
  }
}

bool can_read_parts(const Op& user, Value concat) {
  if (user.kind != OpKind::compute || match_contraction(user) || is_transform(user)) return false;
  const std::vector<Scalar> loads = loads_of(user, concat);
  return std::all_of(loads.begin(), loads.end(),
                     [](const Scalar& load) { return load->operands.empty(); });
}

Scalar load_from_parts(const Function& function, const tensor::ScalarNode& load) {
  const Op& concat = function[load.source];
  Scalar result;
  sym::Expr index = load.indices[concat.axis];
  for (const Value part : concat.operands) {
    const sym::Expr& extent = function[part].shape[concat.axis];
    tensor::ScalarNode guarded = load;
    guarded.source = part;
    guarded.indices[concat.axis] = index;
    guarded.guards.insert(guarded.guards.end(), {index, extent - 1 - index});
    const Scalar element = tensor::make(std::move(guarded));
    result = result ? tensor::select(tensor::holds(index), element, result) : element;
    index = index - extent;
  }
  return result;
}

}  // namespace

void dissolve_concats(Function& function) {
  tensor::rewrite_regions(function, dissolve_concats);
  join_nested(function);
  nest_prefixes(function);
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);
  const std::vector<bool> constant = find_constants(function);
  const auto is_copied = [&](Value part) {
    return (function[part].kind != OpKind::compute && !is_computed_concat(function, part)) ||
           constant[part];
  };
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    const std::vector<Value>& users = uses[value].users;
    const auto reads_parts = [&](Value user) { return can_read_parts(function[user], value); };
    if (op.kind != OpKind::concat || constant[value] || uses[value].is_output ||
        op.operands.size() > tuning::most_read_concat_parts ||
        std::none_of(op.operands.begin(), op.operands.end(), is_copied) ||
        !std::all_of(users.begin(), users.end(), reads_parts)) {
      continue;
    }
    for (const Value user : users) {
      function[user].body = tensor::rewrite(function[user].body, [&](tensor::ScalarNode node) {
        const bool is_it = node.op == tensor::ScalarOp::load && node.source == value;
        return is_it ? load_from_parts(function, node) : tensor::make(std::move(node));
      });
      tensor::find_operands(function[user]);
      tensor::add_origins(function[user], op);
    }
  }
  tensor::remove_dead_ops(function);
}

}  // namespace anyshape::graph
