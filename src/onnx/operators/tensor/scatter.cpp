// Operators that write at indices which are themselves a tensor.

#include "onnx/operators/nn/positions.h"
#include "onnx/operators/nn/window.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

Reducer reduction_of(Node& node, DType type) {
  const std::string_view name = node.text("reduction", "none");
  const bool is_logical = type == DType::boolean;
  if (name == "none") return Reducer::none;
  if (name == "add") return is_logical ? Reducer::max : Reducer::sum;
  if (name == "mul") return is_logical ? Reducer::min : Reducer::product;
  if (name == "max") return Reducer::max;
  if (name == "min") return Reducer::min;
  invalid("its reduction '{}' is unknown", name);
}

/// By the node's reduction. A mean counts the element of `data` too, and one of integers is
/// floored.
Tensor scatter_reducing(Node& node, const Tensor& data, const Tensor& positions,
                        const Tensor& updates, int axis) {
  if (node.text("reduction", "none") != "mean")
    return scatter_along(node, data, positions, updates, axis, reduction_of(node, data.type));
  if (data.type == DType::boolean) invalid("a mean is not defined on bool");
  const DType wide = is_float(data.type)            ? DType::f64
                     : is_signed_integer(data.type) ? DType::i64
                                                    : DType::u64;
  const auto total = [&](const Unary& term) {
    const Tensor start = map(node, data, term);
    return scatter_along(node, start, positions, map(node, updates, term), axis, Reducer::sum);
  };
  const Tensor sums = total([&](const Scalar& x) { return cast(wide, x); });
  const Tensor counts = total([&](const Scalar&) { return tensor::constant(wide, 1); });
  return map(node, {sums, counts}, [&](const Scalars& x) {
    const Scalar quotient = x[0] / x[1];
    return cast(data.type,
                wide == DType::i64 ? quotient - cast(wide, less(x[0], quotient * x[1])) : quotient);
  });
}

/// `updates`, required to have `shape`.
Tensor with_shape(Node& node, const Tensor& updates, const Shape& shape) {
  require_rank(updates, static_cast<int>(shape.size()), "its updates");
  for (int axis = 0; axis < updates.rank(); ++axis) {
    node.facts.require_equal(updates.shape[axis], shape[axis],
                             {"its updates have size {} on axis {}, but must have {}",
                              {updates.shape[axis], axis, shape[axis]}});
  }
  return node.builder.conform(updates, shape);
}

Scalar checked(Node& node, const Scalar& index, const Expr& extent) {
  return extent == 0 ? tensor::index_value(0) : node.builder.checked_index(index, extent);
}

void scatter_elements(Node& node) {
  const Tensor data = node.input(0);
  const Tensor indices = indices_input(node, 1);
  const int axis = normalize_axis(node.integer("axis", 0), data.rank());
  require_elements(node, data, indices, axis);
  const Tensor updates = with_shape(node, node.input_like(2, data), indices.shape);
  const Tensor positions =
      map(node, indices, [&](const Scalar& x) { return checked(node, x, data.shape[axis]); });
  node.produce(scatter_reducing(node, data, positions, updates, axis));
}

/// Flattens the indexed axes into one, and likewise the axes that count the updates.
void scatter_nd(Node& node) {
  const Tensor data = node.input(0);
  const Tensor indices = indices_input(node, 1);
  require_least_rank(indices, 1, "its indices");
  const auto length = indices.shape.back().constant();
  if (!length) unsupported("the last axis of its indices must have a fixed size; use --fix-dim");
  if (*length > data.rank()) {
    invalid("its indices of length {} do not fit a rank of {}", *length, data.rank());
  }
  const int indexed = static_cast<int>(*length);
  const Shape outer = part(indices.shape, 0, indices.rank() - 1);
  const Shape slice = part(data.shape, indexed);
  const Tensor updates = with_shape(node, node.input_like(2, data), join(outer, slice));
  for (int axis = 0; axis < indexed; ++axis) require_rows(node, data.shape[axis], indices);

  const Tensor rows = flatten(node, node.builder.compute(outer, [&](const Indices& i) {
    Scalar row = tensor::index_value(0);
    for (int axis = 0; axis < indexed; ++axis) {
      const Scalar index = checked(node, indices.at(join(i, {axis})), data.shape[axis]);
      row = axis == 0 ? index : row * tensor::index_value(data.shape[axis]) + index;
    }
    return row;
  }));
  const Shape shape = join(rows.shape, slice);
  const Tensor positions =
      node.builder.view(rows, shape, [](const Indices& i) { return Indices{i[0]}; });
  const Tensor table =
      node.builder.reshape(data, join({sym::product(part(data.shape, 0, indexed))}, slice));
  const Tensor result =
      scatter_reducing(node, table, positions, node.builder.reshape(updates, shape), 0);
  node.produce(node.builder.reshape(result, data.shape));
}

void tensor_scatter(Node& node) {
  const Tensor cache = node.input(0);
  const int axis = normalize_axis(node.integer("axis", -2), cache.rank());
  if (axis == 0) invalid("its axis must not be that of the batch");
  const std::string_view mode = node.text("mode", "linear");
  if (mode != "linear" && mode != "circular") invalid("its mode '{}' is unknown", mode);
  Tensor updates = node.input_like(1, cache);
  require_rank(updates, cache.rank(), "its updates");
  const Expr steps = updates.shape[axis];
  const Expr& room = cache.shape[axis];
  updates = with_shape(node, updates, with(cache.shape, axis, steps));
  node.facts.require(room - steps, {"it writes {} steps into a cache of {}", {steps, room}});
  if (!node.has_input(2)) {
    node.produce(node.builder.insert(cache, updates, Indices(cache.rank())));
    return;
  }
  const Tensor starts = indices_input(node, 2);
  require_rank(starts, 1, "its write indices");
  node.facts.require_equal(starts.shape[0], cache.shape[0],
                           {"it has {} write indices for a batch of {}"});
  const Tensor places = node.builder.compute({cache.shape[0], steps}, [&](const Indices& i) {
    const Scalar place = cast(DType::i64, starts.at({i[0]})) + tensor::index_value(i[1]);
    const Scalar wrapped = tensor::apply(ScalarOp::rem, {place, tensor::index_value(room)});
    return checked(node, mode == "circular" ? wrapped : place, room);
  });
  const Tensor positions = node.builder.view(
      places, updates.shape, [&](const Indices& i) { return Indices{i[0], i[axis]}; });
  node.produce(scatter_along(node, cache, positions, updates, axis));
}

void max_unpool(Node& node) {
  const Tensor indices = indices_input(node, 1);
  const Tensor x = with_shape(node, node.input(0), indices.shape);
  const std::vector<int64_t> kernel = node.integers("kernel_shape");
  if (kernel.empty()) invalid("its attribute 'kernel_shape' is missing");
  const Window window = read_window(node, x, Shape(kernel.begin(), kernel.end())).first;
  Shape shape = part(x.shape, 0, 2);
  for (const WindowAxis& axis : window) {
    shape.push_back((axis.input - 1) * axis.stride + axis.span() - axis.before - axis.after);
  }
  if (node.has_input(2)) shape = node.sizes_input(2, "its output shape");
  if (std::ssize(shape) != x.rank()) {
    invalid("its output shape has {} sizes, not {}", shape.size(), x.rank());
  }
  for (Expr& extent : shape) {
    extent = node.builder.require_extent(extent, {"its result would have a size of {}", {extent}});
  }
  const Expr count = sym::product(shape);
  require_rows(node, count, indices);
  const Tensor zeros =
      node.builder.compute({count}, [&](const Indices&) { return tensor::constant(x.type, 0); });
  const Tensor positions =
      map(node, indices, [&](const Scalar& index) { return checked(node, index, count); });
  const Tensor result = scatter_along(node, zeros, flatten(node, positions), flatten(node, x), 0);
  node.produce(node.builder.reshape(result, shape));
}

}  // namespace

Operators scatter_operators() {
  return {{"MaxUnpool", max_unpool},
          {"Scatter", scatter_elements},
          {"ScatterElements", scatter_elements},
          {"ScatterND", scatter_nd},
          {"TensorScatter", tensor_scatter}};
}

}  // namespace anyshape::onnx
