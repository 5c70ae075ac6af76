#include "graph/layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/access.h"
#include "graph/axis_groups.h"
#include "graph/contraction.h"
#include "graph/winograd.h"
#include "sym/estimate.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::AxisOrder;
using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::Shape;
using tensor::Value;

namespace {

AxisOrder with_innermost(AxisOrder order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

// The order in which `op` meets its axes in an operand stored in `operand_order`.
AxisOrder inherited_order(const Op& op, const std::vector<sym::Expr>& indices,
                          const AxisOrder& operand_order) {
  AxisOrder order;
  for (const int operand_axis : operand_order) {
    for (int axis = 0; axis < op.rank(); ++axis) {
      if (sym::depends_on(indices[operand_axis], tensor::output_axis_name(axis))) {
        order = with_innermost(std::move(order), axis);
      }
    }
  }
  // Any other axis goes before the next one up, as in row-major order.
  for (int axis = op.rank(); axis-- > 0;) {
    if (std::count(order.begin(), order.end(), axis) > 0) continue;
    order.insert(std::find(order.begin(), order.end(), axis + 1), axis);
  }
  return order;
}

// Whether the vector axis counts the channels within a group of a convolution, and the axis before
// it the groups. The two stay together, so that joining them again gives a channels-last image.
bool follows_its_group(const Op& op) {
  const auto contraction = match_contraction(op);
  return contraction && op.vector_axis + 1 < op.rank() &&
         contraction->batch_axes == std::vector{op.vector_axis - 1};
}

class LayoutChooser {
 public:
  Value add(Function& function, Op op) {
    AxisOrder order = choose_order(function, op);
    if (op.kind != OpKind::view && op.kind != OpKind::reshape && !op.strides) {
      op.strides = tensor::packed_strides(op.shape, order);
    }
    if (op.kind == OpKind::compute) transpose_constants(function, op);
    if (is_packed_contraction(op) || is_transform(op)) put_channels_last(function, op);
    if (op.kind == OpKind::concat) place_parts(function, op);
    return record(function, std::move(op), std::move(order));
  }

 private:
  Value record(Function& function, Op op, AxisOrder order) {
    orders_.push_back(std::move(order));
    const Value value = function.add(std::move(op));
    extend_constants(function, constant_);
    return value;
  }

  AxisOrder choose_order(const Function& function, const Op& op) const {
    if (op.strides) return tensor::axis_order(op.shape, *op.strides);
    AxisOrder row_major = tensor::row_major_order(op.rank());
    switch (op.kind) {
      case OpKind::compute: {
        if (op.vector_axis >= 0) {
          if (follows_its_group(op)) row_major = with_innermost(row_major, op.vector_axis - 1);
          return with_innermost(row_major, op.vector_axis);
        }
        const Scalar leader = leading_load(function, op);
        return leader ? inherited_order(op, leader->indices, orders_[leader->source]) : row_major;
      }
      case OpKind::view:
        return inherited_order(op, op.map, orders_[op.operands[0]]);
      case OpKind::reshape:
        return preferred_orders(function[op.operands[0]].shape, orders_[op.operands[0]], op.shape)
            .to;
      case OpKind::concat: {
        const auto size = [&](Value part) {
          return constant_[part] ? 0 : sym::estimate(function[part].shape[op.axis]);
        };
        return orders_[*std::max_element(op.operands.begin(), op.operands.end(),
                                         [&](Value a, Value b) { return size(a) < size(b); })];
      }
      default:
        return row_major;
    }
  }

  Value add_copy(Function& function, Value operand, Shape strides) {
    Op copy = tensor::copy_op(function, operand);
    copy.origins = function[operand].origins;
    AxisOrder order = tensor::axis_order(copy.shape, strides);
    copy.strides = std::move(strides);
    return record(function, std::move(copy), std::move(order));
  }

  // A constant can be stored in any order at no cost, so none is read across its rows.
  void transpose_constants(Function& function, Op& op) {
    const int vector_axis = tensor::innermost_axis(op);
    const auto is_constant = [&](Value operand) { return constant_[operand]; };
    if (vector_axis < 0 || std::all_of(op.operands.begin(), op.operands.end(), is_constant)) return;
    const bool along_rows = op.reducer != tensor::Reducer::none && op.vector_axis < 0 &&
                            !reads_along(function, leading_load(function, op), vector_axis, op);
    if (along_rows) return;
    op.body = tensor::rewrite(op.body, [&](tensor::ScalarNode node) {
      if (node.op != tensor::ScalarOp::load || !constant_[node.source]) return tensor::make(node);
      for (int axis = 0; axis < std::ssize(node.indices); ++axis) {
        if (plain_axis(node.indices[axis], op) != vector_axis ||
            innermost(function, node.source) == axis) {
          continue;
        }
        node.source = add_reordered(function, node.source, axis);
        break;
      }
      return tensor::make(std::move(node));
    });
  }

  // A convolution reads each pixel many times, channel by channel, which is worth a copy.
  void put_channels_last(Function& function, Op& op) {
    const sym::Expr channel = is_transform(op)
                                  ? tensor::output_axis(op.vector_axis, op.shape[op.vector_axis])
                                  : tensor::reduction_axes(op.reduction).back();
    if (channel.range().max < few_channels - 1 || long_axes(op.reduction).size() == 1) return;
    const Scalar load = tensor::loads_in(op.body).at(0);
    const auto found = std::find(load->indices.begin(), load->indices.end(), channel);
    const auto axis = static_cast<int>(found - load->indices.begin());
    if (found == load->indices.end() || innermost(function, load->source) == axis) return;
    const Value copy = add_reordered(function, load->source, axis);
    op.body = tensor::rewrite(op.body, [&](tensor::ScalarNode node) {
      if (node.op == tensor::ScalarOp::load && node.source == load->source) node.source = copy;
      return tensor::make(std::move(node));
    });
  }

  // A copy of `value` with `axis` innermost.
  Value add_reordered(Function& function, Value value, int axis) {
    const auto [entry, is_new] = reordered_.emplace(std::pair(value, axis), 0);
    if (is_new) {
      const AxisOrder order = with_innermost(orders_[value], axis);
      entry->second =
          add_copy(function, value, tensor::packed_strides(function[value].shape, order));
    }
    return entry->second;
  }

  int innermost(const Function& function, Value value) const {
    const AxisOrder& order = orders_[value];
    const auto found = std::find_if(order.rbegin(), order.rend(),
                                    [&](int axis) { return function[value].shape[axis] != 1; });
    return found == order.rend() ? -1 : *found;
  }

  bool reads_along(const Function& function, const Scalar& load, int axis, const Op& op) const {
    const int inner = innermost(function, load->source);
    return inner >= 0 && plain_axis(load->indices[inner], op) == axis;
  }

  void place_parts(Function& function, Op& concat) {
    const Shape strides = tensor::strides_of(concat);
    for (Value& part : concat.operands) {
      // Views of the part take their strides later, so they follow this change.
      const Op& op = function[part];
      const bool movable = op.kind == OpKind::compute && !constant_[part] &&
                           !placed_.contains(part) &&
                           (op.vector_axis < 0 || op.vector_axis == tensor::innermost_axis(concat));
      if (movable) {
        function[part].strides = strides;
      } else {
        part = add_copy(function, part, strides);
      }
      placed_.insert(part);
    }
  }

  std::vector<AxisOrder> orders_;
  std::vector<bool> constant_;
  std::set<Value> placed_;
  std::map<std::pair<Value, int>, Value> reordered_;
};

// The value that owns the memory of `value`, if `value` is all of it in row-major order; else −1.
Value row_major_owner(const Function& function, Value value) {
  const Op& op = function[value];
  if (op.kind == OpKind::reshape) return row_major_owner(function, op.operands[0]);
  const Shape row_major = tensor::row_major_strides(op.shape);
  if (op.kind != OpKind::view) {
    return tensor::same_strides(op.shape, tensor::strides_of(op), row_major) ? value : -1;
  }
  const Op& operand = function[op.operands[0]];
  const bool lowered_later = operand.kind == OpKind::reshape;
  const Value owner = lowered_later ? row_major_owner(function, op.operands[0]) : op.operands[0];
  const tensor::Window window = tensor::window_of(op, tensor::strides_of(operand));
  const bool whole = window.offset == 0 && sym::product(op.shape) == sym::product(operand.shape) &&
                     tensor::same_strides(op.shape, window.strides, row_major);
  return whole ? owner : -1;
}

}  // namespace

void assign_layouts(Function& function) {
  LayoutChooser chooser;
  tensor::rewrite_ops(
      function, [&](Function& result, Op op, Value) { return chooser.add(result, std::move(op)); });
  for (tensor::Output& output : function.outputs) {
    Op copy = tensor::contiguous_op(function, output.value);
    copy.strides = tensor::row_major_strides(copy.shape);
    copy.origins = function[output.value].origins;
    output.value = function.add(std::move(copy));
  }
}

void eliminate_contiguous(Function& function) {
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);
  const std::vector<bool> constant = find_constants(function);
  std::set<Value> taken;
  for (const Op& op : function.ops) {
    if (op.kind == OpKind::concat) taken.insert(op.operands.begin(), op.operands.end());
  }
  const auto is_needed = [&](Value copy) {
    if (taken.contains(copy)) return true;
    if (!uses[copy].is_output) return false;
    const Value owner = row_major_owner(function, function[copy].operands[0]);
    if (owner < 0 || constant[owner]) return true;
    const OpKind kind = function[owner].kind;
    return (kind != OpKind::compute && kind != OpKind::concat) || !taken.insert(owner).second;
  };
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value old) {
    if (op.kind == OpKind::contiguous && !is_needed(old)) return op.operands[0];
    return result.add(std::move(op));
  });
}

}  // namespace anyshape::graph
