#include "random_schedule.h"
#include "tensor/strides.h"

namespace anyshape::testing {

using sym::Expr;
using tensor::Function;
using tensor::Op;
using tensor::Reducer;
using tensor::Scalar;
using tensor::Shape;
using tensor::Value;

namespace {

Scalar number(double value) { return tensor::constant(DType::f32, value); }

/// How a stage reads one axis of its source.
struct Access {
  Expr extent;
  Expr index;
  std::vector<Expr> guards;
};

Access random_access(Random& random, const Expr& length, int axis, Shape& reduction) {
  const auto with_extent = [&](const Expr& extent) {
    return Access{extent, tensor::output_axis(axis, extent)};
  };
  const auto reduce_over = [&](const Expr& extent) {
    reduction.push_back(extent);
    return tensor::reduction_axis(static_cast<int>(reduction.size()) - 1, extent);
  };
  Access access = with_extent(length);
  switch (random.below(12)) {
    case 0:  // A padded window.
      access.index += reduce_over(3) - 1;
      access.guards = {access.index, length - 1 - access.index};
      break;
    case 1:  // A window that stays inside.
      access = with_extent(sym::max(length - 2, 0));
      access.index += reduce_over(3);
      break;
    case 2:
      access = with_extent(sym::ceil_div(length, 2));
      access.index *= 2;
      break;
    case 3:
      access = with_extent(length * 2);
      access.index = sym::floor_div(access.index, 2);
      break;
    case 4:
      access.index = length - 1 - access.index;
      break;
    case 5:
    case 6:
      access = {1, reduce_over(length)};
      break;
    case 7:  // A shift into padding.
      access = with_extent(length + 5);
      access.index += -3;
      access.guards = {access.index, length - 1 - access.index};
      break;
    default:
      break;
  }
  return access;
}

Op random_stage(const Function& function, Value source, Random& random) {
  const int rank = function[source].rank();
  const std::vector<int> order =
      random.one_in(3) ? random.permutation(rank) : tensor::row_major_order(rank);
  Shape shape(rank);
  Shape reduction;
  std::vector<Expr> indices;
  std::vector<Expr> guards;
  for (int axis = 0; axis < rank; ++axis) {
    const Access access =
        random_access(random, function[source].shape[axis], order[axis], reduction);
    shape[order[axis]] = access.extent;
    indices.push_back(access.index);
    guards.insert(guards.end(), access.guards.begin(), access.guards.end());
  }
  Scalar body = tensor::guarded_load(source, indices, guards, number(0.5));
  if (random.one_in(4)) {  // A second tap.
    const int axis = random.below(rank);
    indices[axis] += random.pick({-1, 1, 2});
    guards.insert(guards.end(), {indices[axis], function[source].shape[axis] - 1 - indices[axis]});
    body = body - tensor::guarded_load(source, indices, guards, number(0));
  }
  for (Value other = 0; other < source; ++other) {
    if (function[other].shape != shape || random.one_in(3)) continue;
    body = body * tensor::load(function, other, tensor::output_axes(shape));
  }
  const Reducer reducer =
      reduction.empty() ? Reducer::none : random.pick({Reducer::sum, Reducer::sum, Reducer::max});
  Op op = tensor::reduce_op(shape, reducer, reduction, body + number(0.25));
  op.strides = tensor::packed_strides(
      shape, random.one_in(4) ? random.permutation(rank) : tensor::row_major_order(rank));
  return op;
}

}  // namespace

Function random_group(Random& random) {
  Shape shape;
  for (int left = random.pick({1, 2, 2, 3}); left > 0; --left) {
    shape.push_back(random.one_in(3) ? Expr(random.pick({1, 3, 4, 7, 8, 13}))
                                     : sym::symbol("n" + std::to_string(left)));
  }
  Function function;
  Value last = function.add(tensor::input_op("x", DType::f32, shape));
  for (int left = random.between(1, 3); left > 0; --left) {
    last = function.add(random_stage(function, last, random));
  }
  for (Value stage = 1; stage < last; ++stage) function[stage].fused_into = last;
  function[last].strides = tensor::row_major_strides(function[last].shape);
  function.outputs = {{"y", last}};
  // A stage whose guards never hold reads nothing, which leaves its source dead.
  for (Value stage = 1; stage <= last; ++stage) {
    const std::vector<Value>& operands = function[stage].operands;
    if (operands.empty() || operands[0] != stage - 1) return random_group(random);
  }
  return function;
}

}  // namespace anyshape::testing
