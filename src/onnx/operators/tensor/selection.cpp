// Operators that keep some of their input, so that a size of their result comes from data.

#include "onnx/control/control_flow.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/tensor/gather.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

void non_zero(Node& node) {
  const Tensor x = node.input(0);
  const Tensor mask = map(node, x, [](const Scalar& value) { return cast(DType::boolean, value); });
  const Tensor positions = true_positions(node, flatten(node, mask));
  node.produce(node.builder.compute({x.rank(), positions.shape[0]}, [&](const Indices& i) {
    if (x.rank() == 0) return tensor::index_value(0);
    return tensor::choose(i[0], coordinates(positions.at({i[1]}), x.shape));
  }));
}

/// The input and the axis, which is that of the flattened input if none is given.
std::pair<Tensor, int> input_along_axis(Node& node) {
  const Tensor x = node.input(0);
  if (!node.has("axis")) return {flatten(node, x), 0};
  return {x, normalize_axis(node.integer("axis"), x.rank())};
}

void compress(Node& node) {
  const auto [x, axis] = input_along_axis(node);
  const Tensor condition = node.input(1);
  require_rank(condition, 1, "its condition");
  if (condition.type != DType::boolean) {
    invalid("its condition must be bool, not {}", onnx_name(condition.type));
  }
  const Tensor mask = narrow(node, condition, 0, 0, sym::min(condition.shape[0], x.shape[axis]));
  node.produce(slices_at(node, x, axis, true_positions(node, mask)));
}

/// The slices along `axis`, as the rows of a matrix.
Tensor as_rows(Node& node, const Tensor& x, int axis) {
  const Shape rest = join(part(x.shape, 0, axis), part(x.shape, axis + 1));
  return node.builder.reshape(move_axis(node, x, axis, 0), {x.shape[axis], sym::product(rest)});
}

/// By a stable sort on each column, from the last to the first.
Tensor lexicographic_order(Node& node, const Tensor& rows) {
  const Expr& count = rows.shape[0];
  const Expr& columns = rows.shape[1];
  if (columns == 1) return sorted_positions(node, take(node, rows, 1, 0), 0, false, count);
  const auto sort_by_column = [&](const Expr& iteration, const std::vector<Tensor>& order) {
    const Tensor keys = slices_at(node, take(node, rows, 1, columns - 1 - iteration), 0, order[0]);
    return Iteration{{slices_at(node, order[0], 0, sorted_positions(node, keys, 0, false, count))}};
  };
  return repeat(node.builder, columns, {iota(node, count)}, sort_by_column).at(0);
}

/// Whether each row is the first or differs from the one before. All NaNs count as equal.
Tensor starts_a_group(Node& node, const Tensor& rows) {
  const Tensor differs =
      reduce_axes(node, rows.shape, {1}, false, Reducer::max, [&](const auto& i) {
        const Scalar a = rows.at(i);
        const Scalar b =
            tensor::guarded_load(rows.value, {i[0] - 1, i[1]}, {i[0] - 1}, number(a, 0));
        return unary(ScalarOp::bit_not, either(equal(a, b), both(is_nan(a), is_nan(b))));
      });
  return node.builder.compute(
      differs.shape, [&](const Indices& i) { return either(tensor::holds(-i[0]), differs.at(i)); });
}

/// `values`, each moved to the position that the permutation gives.
Tensor permuted(Node& node, const Tensor& values, const Tensor& permutation) {
  return scatter_along(node, node.builder.alloc(values.type, values.shape), permutation, values, 0);
}

void unique(Node& node) {
  const auto [x, axis] = input_along_axis(node);
  const Tensor keys =
      x.type == DType::string
          ? node.builder.host_call(module::HostRoutine::sort_keys, {x}, {}, DType::i64, x.shape)
          : x;
  const Tensor rows = as_rows(node, keys, axis);
  const Tensor order = lexicographic_order(node, rows);
  const Tensor is_start = starts_a_group(node, slices_at(node, rows, 0, order));
  const Tensor starts = true_positions(node, is_start);
  const Expr groups = starts.shape[0];

  // The sort is stable, so each group starts with its first occurrence.
  Tensor firsts = slices_at(node, order, 0, starts);
  Tensor sizes = node.builder.compute({groups}, [&](const Indices& i) {
    const Expr has_next = groups - 2 - i[0];
    const Scalar next =
        tensor::guarded_load(starts.value, {i[0] + 1}, {has_next}, tensor::index_value(0));
    return select(tensor::holds(has_next), next, tensor::index_value(rows.shape[0])) - starts.at(i);
  });
  Tensor group_of = map(node, running_count(node, is_start),
                        [](const Scalar& count) { return count - number(count, 1); });
  if (!node.flag("sorted", true)) {
    const Tensor by_occurrence = sorted_positions(node, firsts, 0, false, groups);
    firsts = slices_at(node, firsts, 0, by_occurrence);
    sizes = slices_at(node, sizes, 0, by_occurrence);
    group_of = slices_at(node, permuted(node, iota(node, groups), by_occurrence), 0, group_of);
  }
  node.produce(slices_at(node, x, axis, firsts));
  node.produce(firsts);
  node.produce(permuted(node, group_of, order));
  node.produce(sizes);
}

}  // namespace

Operators selection_operators() {
  return {{"Compress", compress}, {"NonZero", non_zero}, {"Unique", unique}};
}

}  // namespace anyshape::onnx
