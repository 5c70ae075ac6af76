#include <set>

#include "base/error.h"
#include "graph/analysis/access.h"
#include "graph/analysis/axis_groups.h"
#include "graph/analysis/moves.h"
#include "graph/layout/layout.h"
#include "sym/parse.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Shape;
using tensor::Value;

namespace {

// Whether `op` is a reshape that lower_reshape will give a row-major copy of its own.
bool copies_to_row_major(const Function& function, const Op& op) {
  if (op.kind != OpKind::reshape) return false;
  const Op& operand = function[op.operands[0]];
  const bool is_view = operand.kind == OpKind::view;
  const Op& stored = is_view ? function[operand.operands[0]] : operand;
  // The strides of these are not final yet.
  if (only_rearranges(stored) || stored.kind == OpKind::contiguous) return false;
  Shape strides = tensor::strides_of(stored);
  if (is_view) strides = tensor::window_of(operand, strides).strides;
  const Shape& shape = operand.shape;
  return !reshaped_strides(shape, strides, op.shape) &&
         tensor::same_strides(shape, strides_of_copy(shape, strides, op.shape),
                              tensor::row_major_strides(shape));
}

// Whether the elements of `value` will lie in row-major order, without gaps. Reshapes and views
// have no strides yet, and are taken to be row-major.
bool is_row_major(const Function& function, Value value) {
  const auto has_no_gaps = [](const Op& op, const Shape& strides) {
    return tensor::same_strides(op.shape, strides, tensor::row_major_strides(op.shape));
  };
  for (; only_rearranges(function[value]); value = function[value].operands[0]) {
    const Op& op = function[value];
    if (copies_to_row_major(function, op)) return true;
    if (op.kind == OpKind::reshape) continue;
    const Op& operand = function[op.operands[0]];
    if (!has_no_gaps(op, tensor::window_of(op, tensor::strides_of(operand)).strides)) return false;
    if (!only_rearranges(operand)) return true;
  }
  return has_no_gaps(function[value], tensor::strides_of(function[value]));
}

// The value that owns the memory of the row-major `value`, or −1 if `value` covers only part of it.
Value whole_owner(const Function& function, Value value) {
  for (; only_rearranges(function[value]); value = function[value].operands[0]) {
    const Op& op = function[value];
    if (copies_to_row_major(function, op)) break;
    const Op& operand = function[op.operands[0]];
    if (op.kind == OpKind::view &&
        (tensor::window_of(op, tensor::strides_of(operand)).offset != 0 ||
         sym::product(op.shape) != sym::product(operand.shape))) {
      return -1;
    }
  }
  return value;
}

class Eliminator {
 public:
  Eliminator(const Function& function, bool is_region)
      : function_(function),
        is_region_(is_region),
        uses_(tensor::find_uses(function)),
        constant_(find_constants(function)) {
    for (const Op& op : function.ops) {
      if (op.kind == OpKind::concat) taken_.insert(op.operands.begin(), op.operands.end());
    }
    for (const tensor::Output& output : function.outputs) {
      // assign_layouts gave no copy to a KV cache output, so that value already is the output's
      // memory.
      if (function[output.value].kind != OpKind::contiguous) taken_.insert(output.value);
    }
  }

  /// Why `copy` is needed, or an empty string if it can be removed.
  std::string reason_to_keep(Value copy) {
    if (taken_.contains(copy)) return "it is a part of a concat";
    const std::string_view user = who_needs_row_major(copy);
    if (user.empty()) return "";
    const Value operand = function_[copy].operands[0];
    if (!is_row_major(function_, operand)) {
      return fmt::format("{} is row-major, and its source {}", user, layout_text(operand));
    }
    if (is_region_ || !uses_[copy].is_output) return "";
    const Value owner = whole_owner(function_, operand);
    if (owner < 0) return "the output is only a part of its source";
    if (constant_[owner]) return "the output is a constant";
    const OpKind kind = function_[owner].kind;
    if (kind == OpKind::input) return "the output is an input";
    const bool is_free =
        kind != OpKind::contiguous && kind != OpKind::alias && taken_.insert(owner).second;
    return is_free ? "" : "the output is also stored elsewhere";
  }

 private:
  std::string_view who_needs_row_major(Value copy) const {
    if (uses_[copy].is_output) return is_region_ ? "a region's result" : "an output";
    for (const Value user : uses_[copy].users) {
      const Op& op = function_[user];
      if (op.kind == OpKind::read_dim) return "a list of sizes";
      if (op.kind == OpKind::host_call) return "a host routine's operand";
      if (tensor::is_statement(op)) return "a region's input";
      if (tensor::writes_destination(op) && op.operands[0] == copy) return "a destination";
    }
    return "";
  }

  std::string layout_text(Value value) const {
    const auto& strides = function_[value].strides;
    return strides ? "has strides " + sym::list_text(*strides) : "is a view that is not";
  }

  const Function& function_;
  bool is_region_;
  std::vector<tensor::Uses> uses_;
  std::vector<bool> constant_;
  /// Values whose memory is that of a concat or an output.
  std::set<Value> taken_;
};

void eliminate(Function& function, bool is_region) {
  tensor::rewrite_regions(function, [](Function& region) { eliminate(region, true); });
  Eliminator eliminator(function, is_region);
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value old) {
    if (op.kind == OpKind::contiguous) {
      op.copy_reason = eliminator.reason_to_keep(old);
      if (op.copy_reason.empty()) return op.operands[0];
    }
    return result.add(std::move(op));
  });
}

}  // namespace

void eliminate_contiguous(Function& function) { eliminate(function, false); }

}  // namespace anyshape::graph
