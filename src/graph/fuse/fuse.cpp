#include "graph/fuse/fuse.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/fuse/classify.h"
#include "graph/fuse/epilogue.h"
#include "graph/fuse/inline.h"
#include "graph/fuse/strips.h"
#include "graph/select/winograd.h"
#include "sym/estimate.h"
#include "target/tuning/fusion.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::Value;

namespace {

/// For each member of a group, its axes that stand for the group's rows.
using RowAxes = std::map<Value, std::vector<int>>;

class Grouper {
 public:
  explicit Grouper(Function& function) : function_(function), uses_(tensor::find_uses(function)) {}

  void grow(Value root) {
    root_ = root;
    if (join_transforms(root)) return;
    const Value anchor = epilogue_anchor(function_, uses_, root);
    if (anchor >= 0) function_[anchor].fused_into = root;
    const Value last = anchor >= 0 ? anchor : root;
    if (is_packed_contraction(function_[last])) {
      if (anchor < 0 || is_permutation(*match_runs(function_, function_[root], anchor))) {
        join_chain(last);
        for (const Value member : strip_members(function_, uses_, last))
          function_[member].fused_into = root;
      }
    } else if (anchor < 0 && function_[root].vector_axis < 0) {
      join_rows();
    }
  }

 private:
  bool is_private_to(Value value, Value user) const {
    return function_[value].kind == OpKind::compute && uses_[value].only_user() == user;
  }

  bool join_transforms(Value member) {
    const Op& op = function_[member];
    if (const auto path = direct_path_of(op)) join_direct_path(*path, member);
    for (const Value operand : op.operands) {
      if (!is_private_to(operand, member)) continue;
      const Op& producer = function_[operand];
      bool joins = is_transform(producer);
      if (is_packed_contraction(op)) {
        joins = joins && member != root_ &&
                sym::estimate(op.shape[1] * op.shape[2] * op.shape[3] * op.reduction[0]) <=
                    tuning::most_weights_with_fused_input_transform;
      } else if (is_first_output_transform(op)) {
        joins = is_packed_contraction(producer);
      }
      if (!joins) continue;
      function_[operand].fused_into = root_;
      join_transforms(operand);
      return true;
    }
    return false;
  }

  void join_direct_path(const DirectPath& path, Value transform) {
    if (is_private_to(path.sums, transform)) function_[path.sums].fused_into = root_;
    const Value flags = path.condition->source;
    if (!is_private_to(flags, transform)) return;
    function_[flags].fused_into = root_;
    for (const Value statistic : function_[flags].operands) {
      if (is_private_to(statistic, flags)) function_[statistic].fused_into = root_;
    }
  }

  bool reads_transform(const Op& op) const { return graph::reads_transform(function_, op); }

  // The panels of a batched contraction, where they are made in the run and for it alone; or −1.
  Value own_panels(Value value) const {
    if (!is_packed_contraction(function_[value])) return -1;
    const Contraction contraction = *match_contraction(function_[value]);
    const Value panels = contraction.columns->source;
    const bool fits = !contraction.batch_axes.empty() && is_private_to(panels, value) &&
                      !reads_transform(function_[value]);
    return fits ? panels : -1;
  }

  // The axes of `value` that its users read at their own row, if they are all in the group.
  // With `may_store`, users that run after the group are passed over.
  std::optional<std::vector<int>> row_axes_of(Value value, const RowAxes& rows,
                                              bool may_store) const {
    if (function_[value].kind != OpKind::compute) return std::nullopt;
    if (uses_[value].is_output && !may_store) return std::nullopt;
    std::optional<std::vector<int>> result;
    for (const Value user : uses_[value].users) {
      if (may_store && user > root_ && only_reads(function_[user])) continue;
      if (!rows.contains(user)) return std::nullopt;
      for (const Scalar& load : loads_of(function_[user], value)) {
        const auto axes = follow_axes(load, function_[user], rows.at(user));
        if (!axes || (result && result != axes)) return std::nullopt;
        result = axes;
      }
    }
    return result;
  }

  // Whether the tasks of the root, one for each of its rows, would compute all of `value`, and are
  // short enough to keep the threads as busy as a kernel of its own would.
  bool is_covered(Value value, const std::vector<int>& axes,
                  const std::vector<int>& root_axes) const {
    const Op& op = function_[value];
    tensor::Shape row = op.shape;
    tensor::Shape root_row = function_[root_].shape;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (std::exchange(row[axes[i]], 1) != std::exchange(root_row[root_axes[i]], 1)) return false;
    }
    // An empty root has no tasks.
    const auto is_empty_only_with_it = [&](const sym::Expr& extent) {
      return extent.range().min > 0 || std::ranges::count(op.shape, extent) > 0;
    };
    return !axes.empty() && !op.space && std::ranges::all_of(root_row, is_empty_only_with_it) &&
           sym::estimate(sym::product(row)) <= tuning::longest_also_stored_row;
  }

  // Adds the producers that keep the rows and that `accepts`, latest first. With `may_store`, one
  // that later kernels read too becomes a further result. Gives all the members.
  std::vector<Value> join_producers(
      RowAxes rows, bool may_store,
      const std::function<bool(Value, const std::vector<int>&)>& accepts) {
    const std::vector<Value>& first = function_[rows.begin()->first].operands;
    std::set<Value, std::greater<>> candidates(first.begin(), first.end());
    while (!candidates.empty() && rows.size() < tuning::most_fused_stages) {
      const Value value = candidates.extract(candidates.begin()).value();
      const auto axes = row_axes_of(value, rows, may_store);
      if (!axes) continue;
      const bool is_needed_later = uses_[value].is_output || uses_[value].users.back() > root_;
      if (is_needed_later && !is_covered(value, *axes, rows.at(root_))) continue;
      if (!accepts(value, *axes)) continue;
      function_[value].is_also_stored = is_needed_later;
      rows[value] = *axes;
      function_[value].fused_into = root_;
      candidates.insert(function_[value].operands.begin(), function_[value].operands.end());
    }
    std::vector<Value> members;
    for (const auto& [member, axes] : rows) members.push_back(member);
    return members;
  }

  bool is_plain(Value value) const {
    const Op& op = function_[value];
    return op.vector_axis < 0 && !(is_elementwise(op) && reads_transform(op));
  }

  void join_chain(Value last) {
    if (own_panels(last) < 0) return;
    function_[own_panels(last)].fused_into = root_;
    const auto batch_then_rows = [&](Value value) {
      const Contraction contraction = *match_contraction(function_[value]);
      std::vector<int> axes = contraction.batch_axes;
      axes.insert(axes.end(), contraction.row_axes.begin(), contraction.row_axes.end());
      return std::pair(axes, contraction.batch_axes.size());
    };
    const auto [axes, batch_rank] = batch_then_rows(last);
    join_producers({{last, axes}}, false,
                   [&, rank = batch_rank](Value value, const std::vector<int>& own) {
                     if (own_panels(value) >= 0) {
                       if (batch_then_rows(value) != std::pair(own, rank)) return false;
                       function_[own_panels(value)].fused_into = root_;
                       return true;
                     }
                     const Value anchor = epilogue_anchor(function_, uses_, value);
                     return is_plain(value) && (anchor < 0 || own_panels(anchor) >= 0);
                   });
  }

  // The rows are the axes of the root that a statistic has: an operand that it reads broadcast.
  std::optional<std::vector<int>> find_rows() const {
    const Op& root = function_[root_];
    if (!is_elementwise(root)) {
      if (row_reduction_axis(function_, root) < 0) return std::nullopt;
      return long_axes(root.shape);
    }
    for (const Scalar& load : tensor::loads_in(root.body)) {
      if (function_[load->source].kind != OpKind::compute) continue;
      std::vector<int> axes;
      for (const int axis : long_axes(function_[load->source].shape)) {
        axes.push_back(plain_axis(load->indices[axis], root));
      }
      std::sort(axes.begin(), axes.end());
      // A statistic of each block of a row, such as its scale, belongs to that row.
      if (!axes.empty() && axes[0] == -1 && has_short_rows({axes.begin() + 1, axes.end()})) {
        axes.erase(axes.begin());
      }
      if (std::count(axes.begin(), axes.end(), -1) == 0 && tensor::innermost_axis(root) >= 0 &&
          std::count(axes.begin(), axes.end(), tensor::innermost_axis(root)) == 0 &&
          comes_from_row_reduction(load->source)) {
        return axes;
      }
    }
    return std::nullopt;
  }

  bool comes_from_row_reduction(Value value, int depth = 2) const {
    const Op& op = function_[value];
    if (op.kind != OpKind::compute || op.vector_axis >= 0) return false;
    if (!is_elementwise(op)) return row_reduction_axis(function_, op) >= 0;
    return depth > 0 && std::any_of(op.operands.begin(), op.operands.end(), [&](Value operand) {
             return comes_from_row_reduction(operand, depth - 1);
           });
  }

  // Whether one task can take all that the root computes for an index of `axes`.
  bool has_short_rows(const std::vector<int>& axes) const {
    tensor::Shape row = function_[root_].shape;
    for (const int axis : axes) {
      if (axis >= 0) row[axis] = 1;
    }
    const sym::Expr terms = sym::product(row) * sym::product(function_[root_].reduction);
    return terms.range().max <= static_cast<int64_t>(tuning::longest_also_stored_row);
  }

  // Packed words are elementwise too.
  bool may_join_rows(Value value) const {
    const Op& op = function_[value];
    const bool packs_words =
        op.type == DType::i32 && is_elementwise(op) && op.vector_axis == op.rank() - 1;
    return (is_plain(value) || packs_words) && epilogue_anchor(function_, uses_, value) < 0;
  }

  // Whether the root's group reads a value that comes from a statistic of longer rows, as the
  // blocks of a normalised row do.
  bool reads_normalized_rows(const std::vector<Value>& members) const {
    return std::ranges::any_of(members, [&](Value member) {
      return std::ranges::any_of(function_[member].operands, [&](Value operand) {
        return function_[operand].fused_into < 0 && is_elementwise(function_[operand]) &&
               may_join_rows(operand) && comes_from_row_reduction(operand);
      });
    });
  }

  void join_rows() {
    auto rows = find_rows();
    if (!rows) return;
    const auto accepts = [&](Value value, const std::vector<int>&) { return may_join_rows(value); };
    const std::vector<Value> members = join_producers({{root_, *rows}}, true, accepts);
    if (rows->empty() || is_elementwise(function_[root_]) || !reads_normalized_rows(members))
      return;
    rows->pop_back();
    if (has_short_rows(*rows)) join_producers({{root_, *rows}}, true, accepts);
  }

  Function& function_;
  std::vector<tensor::Uses> uses_;
  Value root_ = 0;
};

Value add_operand(Group& group, const Function& function, Value operand) {
  const Op& op = function[operand];
  Op input = tensor::input_op("in" + std::to_string(group.operands.size()), op.type, op.shape);
  input.strides = tensor::strides_of(op);
  group.operands.push_back(operand);
  return group.function.add(std::move(input));
}

Group extract_ordered(const Function& function, Value value) {
  Group group{.result = value, .members = {value}};
  Op op = tensor::with_operands(function[value],
                                [&](Value old) { return add_operand(group, function, old); });
  group.function.outputs = {{"out", group.function.add(std::move(op))}};
  return group;
}

Group extract_group(const Function& function, const std::vector<Value>& members) {
  Group group{.result = members.back(), .members = members};
  group.function.index_sites = function.index_sites;
  std::map<Value, Value> renamed;
  for (const Value member : members) {
    for (const Value operand : function[member].operands) {
      if (function[operand].fused_into == group.result || renamed.contains(operand)) continue;
      renamed[operand] = add_operand(group, function, operand);
    }
  }
  for (const Value member : members) {
    Op op = tensor::with_operands(function[member], [&](Value old) { return renamed.at(old); });
    op.fused_into = -1;
    op.is_also_stored = op.is_also_stored && member != group.result;
    if (op.is_also_stored) group.also_stored.push_back(member);
    renamed[member] = group.function.add(std::move(op));
  }
  group.function.outputs = {{"out", renamed[group.result]}};
  return group;
}

void record_kinds_and_roles(Function& function) {
  for (Group& group : extract_groups(function)) {
    if (function[group.result].kind != OpKind::compute) continue;
    classify_group(group.function);
    auto stage = static_cast<Value>(group.operands.size());
    for (const Value member : group.members) {
      function[member].group_kind = group.function[stage].group_kind;
      function[member].role = group.function[stage++].role;
    }
  }
}

}  // namespace

bool only_reads(const Op& op) {
  return op.kind == OpKind::compute || op.kind == OpKind::view || op.kind == OpKind::alias;
}

void fuse(Function& function) {
  tensor::rewrite_regions(function, fuse);
  inline_elementwise(function);
  Grouper grouper(function);
  for (Value value = function.size(); value-- > 0;) {
    const Op& op = function[value];
    if (op.kind == OpKind::compute && op.fused_into < 0) grouper.grow(value);
  }
  record_kinds_and_roles(function);
}

std::vector<Group> extract_groups(const Function& function) {
  std::map<Value, std::vector<Value>> members;
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (op.kind != OpKind::compute && !tensor::is_ordered(op)) continue;
    members[op.fused_into < 0 ? value : op.fused_into].push_back(value);
  }
  std::vector<Group> groups;
  groups.reserve(members.size());
  for (const auto& [root, values] : members) {
    groups.push_back(tensor::is_ordered(function[root]) ? extract_ordered(function, root)
                                                        : extract_group(function, values));
  }
  return groups;
}

}  // namespace anyshape::graph
