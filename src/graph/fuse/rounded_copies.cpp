#include "graph/fuse/rounded_copies.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "graph/fuse/fuse.h"
#include "tensor/groups.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

bool is_rounded_copy(const Function& function, const Op& op) {
  if (op.group_kind != tensor::GroupKind::map || !is_16_bit_float(op.type) ||
      op.operands.size() != 1) {
    return false;
  }
  const Op& source = function[op.operands[0]];
  return source.type == DType::f32 && is_elementwise(source) && source.shape == op.shape &&
         tensor::same_strides(op.shape, tensor::strides_of(source), tensor::strides_of(op)) &&
         tensor::same(op.body,
                      tensor::cast(op.type, tensor::copy_op(function, op.operands[0]).body));
}

bool is_only_read(const Function& function, Value value, const tensor::Uses& uses) {
  return !function[value].space &&
         std::ranges::all_of(uses.users, [&](Value user) { return only_reads(function[user]); });
}

}  // namespace

void join_rounded_copies(Function& function) {
  tensor::rewrite_regions(function, join_rounded_copies);
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);
  for (Value copy = 0; copy < function.size(); ++copy) {
    if (!is_rounded_copy(function, function[copy])) continue;
    const Value result = function[copy].operands[0];
    if (function[result].fused_into >= 0 || !is_only_read(function, result, uses[result]) ||
        !is_only_read(function, copy, uses[copy])) {
      continue;
    }
    const auto is_member = [&](Value value) {
      return value == result || function[value].fused_into == result;
    };
    // The group now runs where the copy did, so nothing before that may need it.
    const auto needs_group = [&](const Op& op) {
      return tensor::is_statement(op) || std::ranges::any_of(op.operands, is_member);
    };
    if (std::any_of(function.ops.begin() + result + 1, function.ops.begin() + copy, needs_group)) {
      continue;
    }
    for (Value value = 0; value <= result; ++value) {
      if (is_member(value)) function[value].fused_into = copy;
    }
    function[result].is_also_stored = true;
    function[result].group_kind = tensor::GroupKind::none;
  }
}

std::optional<Function> without_rounded_copy(const Function& group) {
  if (!is_rounded_copy(group, group.ops.back())) return std::nullopt;
  Function rest = group;
  rest.ops.pop_back();
  rest.ops.back().is_also_stored = false;
  rest.outputs[0].value = rest.size() - 1;
  return rest;
}

}  // namespace anyshape::graph
