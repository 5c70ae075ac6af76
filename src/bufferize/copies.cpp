#include "bufferize/copies.h"

#include "tensor/rewrite.h"
#include "tensor/spaces.h"
#include "tensor/statements.h"

namespace anyshape::bufferize {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

// The memory space of `value`, unless that is the default.
std::optional<MemorySpace> given_space(const Function& function, Value value) {
  const Op& op = function[value];
  // A compute inherits only the default space.
  if (op.kind == OpKind::compute) return op.space;
  return tensor::infer_space(function, value, {op.space},
                             [&](Value source) { return given_space(function, source); });
}

// Adds the copy or new buffer that replaces `value` as an operand of `user`, or as an output if
// `user` is null.
Value add_replacement(Function& function, Value value, const Op* user, const Decision& decision) {
  Op alloc = tensor::alloc_copy_op(function, value);
  alloc.origins = user != nullptr ? user->origins : function[value].origins;
  if (user != nullptr && tensor::writes_destination(*user)) alloc.strides = user->strides;
  if (user != nullptr && decision.operand >= tensor::carried_count(*user) &&
      !user->regions.empty()) {
    const Function& region = *user->regions[0];
    alloc.strides = region[region.inputs()[decision.operand]].strides;
  }
  if (decision.outcome == Outcome::copy) {
    alloc.copy_reason = decision.reason;
  } else {
    alloc.operands.clear();
    alloc.space = given_space(function, value);
  }
  return function.add(std::move(alloc));
}

}  // namespace

Function insert_copies(const Function& function, const Analysis& analysis) {
  std::map<Value, const Decision*> first_parts;
  for (const Decision& decision : analysis.decisions) {
    if (decision.user < function.size() && function[decision.user].kind == OpKind::concat) {
      first_parts[function[decision.user].operands[0]] = &decision;
    }
  }
  Function result{{}, function.outputs, function.checks, function.index_sites};
  std::vector<Value> renamed(function.size());
  auto decision = analysis.decisions.begin();
  for (Value value = 0; value < function.size(); ++value) {
    Op op = tensor::with_operands(function[value], [&](Value old) { return renamed[old]; });
    if (const auto part = first_parts.find(value); part != first_parts.end()) {
      if (part->second->outcome == Outcome::in_place) {
        renamed[value] = op.operands[0];
        continue;
      }
      op.copy_reason = part->second->reason;
    }
    for (; decision != analysis.decisions.end() && decision->user == value; ++decision) {
      if (decision->outcome == Outcome::in_place || op.kind == OpKind::concat) continue;
      Value& operand = op.operands[decision->operand];
      operand = add_replacement(result, operand, &op, *decision);
    }
    for (size_t region = 0; region < op.regions.size(); ++region) {
      op.regions[region] = std::make_shared<Function>(
          insert_copies(*op.regions[region], analysis.regions.at(value)[region]));
    }
    renamed[value] = result.add(std::move(op));
  }
  for (Op& op : result.ops) {
    if (op.fused_into >= 0) op.fused_into = renamed[op.fused_into];
  }
  for (; decision != analysis.decisions.end(); ++decision) {
    Value& output = result.outputs[decision->operand].value;
    output = renamed[output];
    if (decision->outcome == Outcome::in_place) continue;
    output = add_replacement(result, output, nullptr, *decision);
  }
  return result;
}

}  // namespace anyshape::bufferize
