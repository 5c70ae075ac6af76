#include "graph/layout/layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "graph/analysis/access.h"
#include "graph/analysis/axis_groups.h"
#include "graph/analysis/contraction.h"
#include "graph/select/winograd.h"
#include "sym/estimate.h"
#include "target/tuning/selection.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"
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

// The axis order in which `op` would traverse an operand sequentially, given that it reads at
// `indices` and that the operand is stored in `operand_order`.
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
  // An axis that the indices do not use goes just outside axis + 1, as in row-major order.
  for (int axis = op.rank(); axis-- > 0;) {
    if (std::count(order.begin(), order.end(), axis) > 0) continue;
    order.insert(std::find(order.begin(), order.end(), axis + 1), axis);
  }
  return order;
}

// Whether `op` is a grouped convolution whose vector axis is the channel within a group, right
// after the group axis. The two axes stay adjacent in memory, so that merging them again gives a
// channels-last image.
bool follows_its_group(const Op& op) {
  const auto contraction = match_contraction(op);
  return contraction && op.vector_axis + 1 < op.rank() &&
         contraction->batch_axes == std::vector{op.vector_axis - 1};
}

Op row_major_copy(const Function& function, Value value) {
  Op copy = tensor::contiguous_op(function, value);
  copy.strides = tensor::row_major_strides(copy.shape);
  copy.origins = function[value].origins;
  return copy;
}

class LayoutChooser {
 public:
  Value add(Function& function, Op op) {
    user_origins_ = op.origins;
    if (tensor::is_statement(op)) return add_statement(function, std::move(op));
    if (tensor::writes_destination(op) && !op.strides) {
      make_row_major(function, op.operands[0]);
    }
    if (op.kind == OpKind::host_call) {
      for (Value& operand : op.operands) make_row_major(function, operand);
    }
    const bool has_own_strides = op.strides.has_value();
    AxisOrder order = choose_order(function, op);
    if (op.kind != OpKind::view && op.kind != OpKind::reshape && !op.strides) {
      op.strides = tensor::packed_strides(op.shape, order);
    }
    if (op.kind == OpKind::compute) transpose_constants(function, op);
    if (is_packed_contraction(op) || is_transform(op)) put_channels_last(function, op);
    if (op.kind != OpKind::concat) return record(function, std::move(op), std::move(order));
    const Value first = op.operands[0];
    place_parts(function, op);
    // One that starts with a copy may yet append in place to what that is a copy of.
    const bool can_be_part = !has_own_strides && op.operands[0] == first;
    const Value concat = record(function, std::move(op), std::move(order));
    if (can_be_part) nestable_.insert(concat);
    return concat;
  }

 private:
  Value record(Function& function, Op op, AxisOrder order) {
    orders_.push_back(std::move(order));
    const Value value = function.add(std::move(op));
    extend_constants(function, constant_);
    return value;
  }

  void make_row_major(Function& function, Value& operand) {
    operand = record(function, row_major_copy(function, operand),
                     tensor::row_major_order(function[operand].rank()));
  }

  Value add_statement(Function& function, Op op) {
    for (int position = 0; position < std::ssize(op.operands); ++position) {
      Value& operand = op.operands[position];
      const OpKind kind = function[operand].kind;
      // The strides of a view are not final yet.
      if (op.kind == OpKind::read_dim || position < tensor::carried_count(op) ||
          kind == OpKind::view || kind == OpKind::reshape) {
        make_row_major(function, operand);
      }
    }
    tensor::rewrite_regions(op, [&](Function& region) {
      const std::vector<Value> inputs = region.inputs();
      // Only captures take their operand's strides. A loop-carried value stays row-major, since its
      // extents may change between iterations.
      for (size_t i = tensor::carried_count(op); i < inputs.size(); ++i) {
        region[inputs[i]].strides = function[op.operands[i]].strides;
      }
      assign_layouts(region);
    });
    last_statement_ = record(function, std::move(op), {});
    return last_statement_;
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

  Value add_copy(Function& function, Value operand, Shape strides, std::string reason) {
    Op copy = tensor::copy_op(function, operand);
    copy.copy_reason = std::move(reason);
    copy.origins = function[operand].origins.empty() ? user_origins_ : function[operand].origins;
    AxisOrder order = tensor::axis_order(copy.shape, strides);
    copy.strides = std::move(strides);
    return record(function, std::move(copy), std::move(order));
  }

  // Transposes each constant operand so that `op` reads it with unit stride. That costs a run
  // nothing, since the copy is hoisted to the prepare Plan.
  void transpose_constants(Function& function, Op& op) {
    const int vector_axis = tensor::innermost_axis(op);
    const auto is_constant = [&](Value operand) { return constant_[operand]; };
    if (vector_axis < 0 || std::all_of(op.operands.begin(), op.operands.end(), is_constant)) return;
    const bool along_rows = op.reducer != tensor::Reducer::none && op.vector_axis < 0 &&
                            !reads_along(function, leading_load(function, op), vector_axis, op);
    if (along_rows) return;
    op.body = tensor::rewrite(op.body, [&](tensor::ScalarNode node) {
      // One with a vector axis has been laid out for its user.
      if (node.op != tensor::ScalarOp::load || !constant_[node.source] ||
          function[node.source].vector_axis >= 0)
        return tensor::make(node);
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

  // Copies a convolution's input to a channels-last layout. The copy pays, because each pixel is
  // read many times with the channel as the innermost index.
  void put_channels_last(Function& function, Op& op) {
    const sym::Expr channel = is_transform(op)
                                  ? tensor::output_axis(op.vector_axis, op.shape[op.vector_axis])
                                  : tensor::reduction_axes(op.reduction).back();
    if (channel.range().max < tuning::few_channels - 1 || long_axes(op.reduction).size() == 1)
      return;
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
          add_copy(function, value, tensor::packed_strides(function[value].shape, order),
                   fmt::format("its user reads along axis {}", axis));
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

  // Whether `part` can be given the strides of `concat`. It can even if it has views, since those
  // get their strides later. It cannot if it comes before a statement, which may bind a symbol of
  // the concat's size.
  bool can_move(const Function& function, Value part, const Op& concat) const {
    const Op& op = function[part];
    if (constant_[part] || placed_.contains(part)) return false;
    if (nestable_.contains(part)) {
      return earliest_part(function, part) > last_statement_ &&
             tensor::innermost_axis(op) == tensor::innermost_axis(concat);
    }
    return op.kind == OpKind::compute && part > last_statement_ &&
           (op.vector_axis < 0 || op.vector_axis == tensor::innermost_axis(concat));
  }

  static Value earliest_part(const Function& function, Value value) {
    Value earliest = value;
    for_each_part(function, value, [&](Value part) { earliest = std::min(earliest, part); });
    return earliest;
  }

  // Visits `value`, and if that is a concat, all that lies in it.
  static void for_each_part(const Function& function, Value value,
                            const std::function<void(Value)>& visit) {
    for (std::vector<Value> pending{value}; !pending.empty();) {
      const Value part = pending.back();
      pending.pop_back();
      visit(part);
      const Op& op = function[part];
      if (op.kind == OpKind::concat)
        pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    }
  }

  void place_parts(Function& function, Op& concat) {
    const Shape strides = tensor::strides_of(concat);
    for (Value& part : concat.operands) {
      if (can_move(function, part, concat)) {
        for_each_part(function, part, [&](Value inner) { function[inner].strides = strides; });
      } else {
        part = add_copy(function, part, strides, "a concat's part is stored elsewhere");
      }
      placed_.insert(part);
    }
  }

  std::vector<std::string> user_origins_;  // Of the operation that is being added.
  std::vector<AxisOrder> orders_;
  std::vector<bool> constant_;
  std::set<Value> placed_;
  std::set<Value> nestable_;  // The concats that may become a part of another.
  Value last_statement_ = -1;
  std::map<std::pair<Value, int>, Value> reordered_;
};

}  // namespace

void assign_layouts(Function& function) {
  std::vector<bool> is_kv_cache;
  std::set<Value> seen;
  is_kv_cache.reserve(function.outputs.size());
  for (const tensor::Output& output : function.outputs) {
    const Op& op = function[output.value];
    const bool may_grow = op.kind == OpKind::concat || tensor::writes_destination(op);
    is_kv_cache.push_back(may_grow && op.strides && seen.insert(output.value).second);
  }
  LayoutChooser chooser;
  tensor::rewrite_ops(
      function, [&](Function& result, Op op, Value) { return chooser.add(result, std::move(op)); });
  for (size_t i = 0; i < function.outputs.size(); ++i) {
    Value& output = function.outputs[i].value;
    if (!is_kv_cache[i]) output = function.add(row_major_copy(function, output));
  }
}

}  // namespace anyshape::graph
