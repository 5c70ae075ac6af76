// Operators that read at indices which are themselves a tensor.

#include "onnx/operators/tensor/gather.h"

#include "onnx/shapes/symbolic.h"

namespace anyshape::onnx {

Tensor indices_input(Node& node, int position) {
  Tensor indices = node.input(position);
  if (indices.type != DType::i64 && indices.type != DType::i32) {
    invalid("its indices must be int64 or int32, not {}", onnx_name(indices.type));
  }
  return indices;
}

void require_rows(Node& node, const Expr& rows, const Tensor& indices) {
  const Expr count = sym::product(indices.shape);
  node.facts.require(sym::select(count - 1, rows - 1, 0),
                     {"it has {} indices into a table of {} rows", {count, rows}});
}

void require_elements(Node& node, const Tensor& table, const Tensor& indices, int axis) {
  require_rank(indices, table.rank(), "its indices");
  for (int other = 0; other < table.rank(); ++other) {
    if (other == axis) continue;
    node.facts.require(table.shape[other] - indices.shape[other],
                       {"its indices have size {} on axis {}, but its data only {}",
                        {indices.shape[other], other, table.shape[other]}});
  }
  require_rows(node, table.shape[axis], indices);
}

Scalar gathered(Node& node, const Tensor& table, Indices position, const std::vector<int>& axes,
                const Scalars& indices) {
  Scalars checked;
  for (const int axis : axes) {
    if (table.shape[axis] == 0) return tensor::constant(table.type, 0);
    position[axis] = tensor::data_index(static_cast<int>(checked.size()));
    checked.push_back(node.builder.checked_index(indices[checked.size()], table.shape[axis]));
  }
  return tensor::indirect_load(table.value, table.type, std::move(position), std::move(checked));
}

namespace {

std::optional<Expr> single_known_index(Node& node, const Tensor& indices) {
  if (!(sym::product(indices.shape) == 1)) return std::nullopt;
  const auto elements = node.builder.elements(indices);
  return elements ? as_integer(elements->at(0), node.facts) : std::nullopt;
}

void gather(Node& node) {
  const Tensor table = node.input(0);
  const Tensor indices = indices_input(node, 1);
  const int axis = normalize_axis(node.integer("axis", 0), table.rank());
  const Expr& rows = table.shape[axis];
  const Shape shape =
      join(join(part(table.shape, 0, axis), indices.shape), part(table.shape, axis + 1));
  const auto position = [&](const Indices& i, const Expr& row) {
    return join(join(part(i, 0, axis), {row}), part(i, axis + indices.rank()));
  };
  if (const auto index = single_known_index(node, indices)) {
    const Reason reason{"index {} is outside its table of {} rows", {*index, rows}};
    node.facts.require(rows - 1 - *index, reason);
    node.facts.require(rows + *index, reason);
    const Expr row = sym::select(*index, *index, *index + rows);
    node.produce(
        node.builder.view(table, shape, [&](const Indices& i) { return position(i, row); }));
    return;
  }
  require_rows(node, rows, indices);
  node.produce(node.builder.compute(shape, [&](const Indices& i) {
    const Scalar index = indices.at(part(i, axis, axis + indices.rank()));
    return gathered(node, table, position(i, 0), {axis}, {index});
  }));
}

void gather_elements(Node& node) {
  const Tensor table = node.input(0);
  const Tensor indices = indices_input(node, 1);
  const int axis = normalize_axis(node.integer("axis", 0), table.rank());
  require_elements(node, table, indices, axis);
  node.produce(node.builder.compute(indices.shape, [&](const Indices& i) {
    return gathered(node, table, i, {axis}, {indices.at(i)});
  }));
}

void gather_nd(Node& node) {
  const Tensor table = node.input(0);
  const Tensor indices = indices_input(node, 1);
  require_least_rank(indices, 1, "its indices");
  const int outer = indices.rank() - 1;
  const int64_t batch_axes = node.integer("batch_dims", 0);
  const auto length = indices.shape.back().constant();
  if (!length) unsupported("the last axis of its indices must have a fixed size; use --fix-dim");
  if (batch_axes < 0 || batch_axes > outer || *length > table.rank() - batch_axes) {
    invalid("its indices of length {} and its {} batch axes do not fit a rank of {}", *length,
            batch_axes, table.rank());
  }
  const int first = static_cast<int>(batch_axes);
  const int last = first + static_cast<int>(*length);
  for (int axis = 0; axis < first; ++axis) {
    node.facts.require_equal(indices.shape[axis], table.shape[axis],
                             {"its indices have a batch size of {}, but its data {}"});
  }
  for (int axis = first; axis < last; ++axis) require_rows(node, table.shape[axis], indices);
  const Shape shape = join(part(indices.shape, 0, outer), part(table.shape, last));
  node.produce(node.builder.compute(shape, [&](const Indices& i) {
    Scalars components;
    for (int k = 0; k < last - first; ++k) {
      components.push_back(indices.at(join(part(i, 0, outer), {k})));
    }
    const Indices position = join(join(part(i, 0, first), Indices(last - first)), part(i, outer));
    return gathered(node, table, position, axis_range(first, last), components);
  }));
}

void reverse_sequence(Node& node) {
  const Tensor x = node.input(0);
  const Tensor lengths = indices_input(node, 1);
  require_least_rank(x, 2, "its input");
  require_rank(lengths, 1, "its lengths");
  const int batch = normalize_axis(node.integer("batch_axis", 1), 2);
  const int time = normalize_axis(node.integer("time_axis", 0), 2);
  if (batch == time) invalid("its batch_axis and time_axis are the same");
  node.facts.require_equal(lengths.shape[0], x.shape[batch],
                           {"it has {} lengths for {} sequences"});
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar step = tensor::index_value(i[time]);
    const Scalar length = tensor::cast(DType::i64, lengths.at({i[batch]}));
    const Scalar source = select(less(step, length), length - step - number(step, 1), step);
    return gathered(node, x, i, {time}, {source});
  }));
}

}  // namespace

Operators gather_operators() {
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"ReverseSequence", reverse_sequence},
  };
}

}  // namespace anyshape::onnx
