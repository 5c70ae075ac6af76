#include "tensor/groups.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace anyshape::tensor {

std::string_view group_kind_name(GroupKind kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"none", "map", "stencil", "reduction", "rows", "contraction", "batched_contraction", "chain",
       "attention", "strips", "winograd_input", "winograd", "generic"});
  static_assert(names.size() == static_cast<size_t>(last_group_kind) + 1);
  return names.at(static_cast<size_t>(kind));
}

std::string_view role_name(Role role) {
  constexpr auto names = std::to_array<std::string_view>({"none",
                                                          "contraction",
                                                          "reduction",
                                                          "epilogue",
                                                          "panels",
                                                          "statistic",
                                                          "prologue_contraction",
                                                          "prologue_reduction",
                                                          "scores",
                                                          "first_input_transform",
                                                          "second_input_transform",
                                                          "first_output_transform",
                                                          "second_output_transform",
                                                          "tile_flag",
                                                          "direct_sums",
                                                          "logits",
                                                          "maximum",
                                                          "weights",
                                                          "total",
                                                          "partial",
                                                          "lhs_tile",
                                                          "rhs_tile"});
  static_assert(names.size() == static_cast<size_t>(last_role) + 1);
  return names.at(static_cast<size_t>(role));
}

bool is_contraction(Role role) {
  return role == Role::contraction || role == Role::prologue_contraction || role == Role::scores ||
         role == Role::direct_sums;
}

bool is_statistic(Role role) {
  return role == Role::statistic || role == Role::maximum || role == Role::total;
}

GroupKind kind_of(const Function& group) { return group.ops.back().group_kind; }

std::vector<Value> results_of(const Function& group) {
  std::vector<Value> results;
  for (Value stage = 0; stage < group.size(); ++stage) {
    if (group[stage].is_also_stored || stage + 1 == group.size()) results.push_back(stage);
  }
  return results;
}

Value find_stage(const Function& group, Role role) {
  Value stage = group.size() - 1;
  while (stage >= 0 && group[stage].role != role) --stage;
  return stage;
}

Value stage_with(const Function& group, Role role) {
  const Value stage = find_stage(group, role);
  if (stage < 0) {
    internal_error("a group of the kind {} has no stage with the role {}",
                   group_kind_name(kind_of(group)), role_name(role));
  }
  return stage;
}

Value find_anchor(const Function& group) {
  return std::max(find_stage(group, Role::contraction), find_stage(group, Role::reduction));
}

Value epilogue_of(const Function& group, Value reduction) {
  for (Value user = reduction + 1; user < group.size(); ++user) {
    const Op& op = group[user];
    if (op.role == Role::epilogue && std::ranges::count(op.operands, reduction) > 0) return user;
  }
  return reduction;
}

}  // namespace anyshape::tensor
