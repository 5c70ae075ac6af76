#include "onnx/operators/math/reduce.h"

#include <limits>

#include "onnx/control/control_flow.h"

namespace anyshape::onnx {

Tensor find_extreme(Node& node, const Tensor& x, int axis, Reducer reducer, bool keeps_axis,
                    bool takes_last) {
  const Tensor extreme =
      reduce_axes(node, x.shape, {axis}, true, reducer, [&](const Indices& i) { return x.at(i); });
  const Reducer chooser = takes_last ? Reducer::max : Reducer::min;
  return reduce_axes(node, x.shape, {axis}, keeps_axis, chooser, [&](const Indices& i) {
    const Scalar value = x.at(i);
    Scalar is_hit = equal(value, extreme.at(with(i, axis, 0)));
    if (is_float(x.type)) is_hit = either(is_hit, is_nan(value));
    return select(is_hit, tensor::index_value(i[axis]), identity(chooser, DType::i64));
  });
}

namespace {

/// A Reduce* node's input and axes.
struct Reduction {
  Node& node;
  Tensor x;
  std::vector<int> axes;
  bool keeps_axes;

  Tensor apply(Reducer reducer, const Unary& function = std::identity()) const {
    if (x.type == DType::boolean && reducer != Reducer::min && reducer != Reducer::max) {
      invalid("it is not defined on bool");
    }
    return reduce_axes(node, x.shape, axes, keeps_axes, reducer,
                       [&](const Indices& i) { return function(x.at(i)); });
  }
};

/// The axes are an input from opset `since` on, and may come from data.
template <Tensor (*function)(const Reduction&), int since = 18>
void over_axes(Node& node) {
  const Tensor x = node.input(0);
  Indices axes = node.sizes_or_input("axes", 1, since);
  const bool keeps_axes = node.flag("keepdims", true);
  // As in PyTorch and ONNX Runtime, a scalar is its own reduction along its one supposed axis.
  if (x.rank() == 0 && axes.size() == 1 && (axes[0] == 0 || axes[0] == -1)) axes.clear();
  if (!node.flag("noop_with_empty_axes") && axes.empty()) {
    for (int axis = 0; axis < x.rank(); ++axis) axes.emplace_back(axis);
  }
  node.produce(choose_axes(node.builder, axes, x.rank(), [&](const std::vector<int>& chosen) {
    return Tensors{function({node, x, chosen, keeps_axes})};
  })[0]);
}

template <Reducer reducer>
Tensor plain(const Reduction& reduction) {
  return reduction.apply(reducer);
}

Tensor mean(const Reduction& reduction) {
  return map(reduction.node, reduction.apply(Reducer::sum), [&](const Scalar& sum) {
    return sum / count_along(reduction.x.shape, reduction.axes, sum->type);
  });
}

Tensor sum_of_squares(const Reduction& reduction) {
  return reduction.apply(Reducer::sum, [](const Scalar& x) { return x * x; });
}

Tensor l1_norm(const Reduction& reduction) {
  return reduction.apply(Reducer::sum, [](const Scalar& x) { return unary(ScalarOp::abs, x); });
}

/// Integers go through doubles.
Tensor real_function(Node& node, ScalarOp op, const Tensor& operand) {
  return map(node, operand, [&](const Scalar& x) {
    return tensor::cast(x->type, unary(op, is_float(x->type) ? x : tensor::cast(DType::f64, x)));
  });
}

Tensor l2_norm(const Reduction& reduction) {
  return real_function(reduction.node, ScalarOp::sqrt, sum_of_squares(reduction));
}

Tensor log_sum(const Reduction& reduction) {
  return real_function(reduction.node, ScalarOp::log, reduction.apply(Reducer::sum));
}

Tensor log_sum_exp(const Reduction& reduction) {
  Node& node = reduction.node;
  const Tensor x = node.float_input(0);
  // The shift keeps exp from overflowing; an infinite one would give NaN.
  const Tensor shift = map(node, reduction.apply(Reducer::max), [](const Scalar& most) {
    const Scalar infinity = number(most, std::numeric_limits<double>::infinity());
    return select(less(unary(ScalarOp::abs, most), infinity), most, number(most, 0));
  });
  const Tensor sum = reduce_axes(node, x.shape, reduction.axes, reduction.keeps_axes, Reducer::sum,
                                 [&](const Indices& i) {
                                   Indices row;
                                   for (int axis = 0; axis < x.rank(); ++axis) {
                                     if (!contains(reduction.axes, axis)) {
                                       row.push_back(i[axis]);
                                     } else if (reduction.keeps_axes) {
                                       row.emplace_back(0);
                                     }
                                   }
                                   return unary(ScalarOp::exp, x.at(i) - shift.at(row));
                                 });
  return map(node, {sum, shift},
             [](const Scalars& parts) { return unary(ScalarOp::log, parts[0]) + parts[1]; });
}

template <Reducer reducer>
void argument(Node& node) {
  const bool is_scalar = node.input(0).rank() == 0;
  const Tensor x = is_scalar ? insert_axes(node, node.input(0), {0}) : node.input(0);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  node.facts.require(x.shape[axis] - 1, {"its axis has size {}", {x.shape[axis]}});
  const bool keeps_axis = node.flag("keepdims", true) && !is_scalar;
  node.produce(find_extreme(node, x, axis, reducer, keeps_axis, node.flag("select_last_index")));
}

void hardmax(Node& node) {
  const Tensor x = node.float_input(0);
  const int axis = normalize_axis(node.integer("axis", node.opset < 13 ? 1 : -1), x.rank());
  // Before opset 13, a row is all the axes from `axis` on.
  const Tensor rows =
      node.opset >= 13 ? x
                       : node.builder.reshape(
                             x, join(part(x.shape, 0, axis), {sym::product(part(x.shape, axis))}));
  const Tensor best = find_extreme(node, rows, axis, Reducer::max, true, false);
  const Tensor marks = node.builder.compute(rows.shape, [&](const Indices& i) {
    return tensor::cast(x.type, equal(best.at(with(i, axis, 0)), tensor::index_value(i[axis])));
  });
  node.produce(node.builder.reshape(marks, x.shape));
}

}  // namespace

Operators reduce_operators() {
  return {
      {"ArgMax", argument<Reducer::max>},
      {"ArgMin", argument<Reducer::min>},
      {"Hardmax", hardmax},
      {"ReduceL1", over_axes<l1_norm>},
      {"ReduceL2", over_axes<l2_norm>},
      {"ReduceLogSum", over_axes<log_sum>},
      {"ReduceLogSumExp", over_axes<log_sum_exp>},
      {"ReduceMax", over_axes<plain<Reducer::max>>},
      {"ReduceMean", over_axes<mean>},
      {"ReduceMin", over_axes<plain<Reducer::min>>},
      {"ReduceProd", over_axes<plain<Reducer::product>>},
      {"ReduceSum", over_axes<plain<Reducer::sum>, 13>},
      {"ReduceSumSquare", over_axes<sum_of_squares>},
  };
}

}  // namespace anyshape::onnx
