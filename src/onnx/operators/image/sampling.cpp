#include "onnx/operators/image/sampling.h"

namespace anyshape::onnx {

Taps linear_taps(const Scalar& place) {
  const Scalar one = number(place, 1);
  const Scalar cell = unary(ScalarOp::floor, place);
  const Scalar t = place - cell;
  return {{cell, one - t}, {cell + one, t}};
}

Scalar cubic_weight(const Scalar& distance, bool is_near, double a) {
  const auto c = [&](double value) { return number(distance, value); };
  if (is_near) return (c(a + 2) * distance - c(a + 3)) * distance * distance + c(1);
  return ((c(a) * distance - c(5 * a)) * distance + c(8 * a)) * distance - c(4 * a);
}

Taps cubic_taps(const Scalar& place, double a) {
  const Scalar cell = unary(ScalarOp::floor, place);
  const Scalar t = place - cell;
  Taps taps;
  for (int offset = -1; offset <= 2; ++offset) {
    const Scalar distance = offset <= 0 ? t - number(t, offset) : number(t, offset) - t;
    taps.push_back(
        {cell + number(t, offset), cubic_weight(distance, offset == 0 || offset == 1, a)});
  }
  return taps;
}

Scalar is_within(const Scalar& place, const Expr& extent) {
  return both(less_equal(number(place, 0), place),
              less_equal(place, size_as(place->type, extent - 1)));
}

Taps with_zeros_outside(Taps taps, const Expr& extent) {
  for (Tap& tap : taps) tap.is_read = is_within(tap.cell, extent);
  return taps;
}

Scalar clamped_cell(const Scalar& cell, const Expr& extent) {
  // Few CPUs convert vectors of floats to 64-bit integers.
  const Scalar index = tensor::cast(DType::i32, cell);
  const Scalar last = size_as(DType::i32, sym::min(extent - 1, INT32_MAX));
  return tensor::cast(DType::i64, minimum(maximum(index, number(index, 0)), last));
}

void require_cells(Node& node, const Tensor& x) {
  for (const Expr& extent : part(x.shape, 2)) {
    node.facts.require(extent - 1, {"its input has a size of {}", {extent}});
  }
}

Scalar interpolate_taps(const std::vector<Taps>& taps, const Shape& extents,
                        const std::function<Scalar(const Scalars&)>& read) {
  Scalars cells;
  const std::function<Scalar()> along_next_axis = [&] {
    const size_t axis = cells.size();
    if (axis == taps.size()) return read(cells);
    Scalar sum;
    for (const Tap& tap : taps[axis]) {
      cells.push_back(clamped_cell(tap.cell, extents[axis]));
      const Scalar value = along_next_axis();
      cells.pop_back();
      const Scalar term =
          select(tap.is_read, value * tensor::cast(value->type, tap.weight), number(value, 0));
      sum = sum ? sum + term : term;
    }
    return sum;
  };
  return along_next_axis();
}

Scalar sample_image(const Tensor& x, const Expr& batch, const Expr& channel,
                    const std::vector<Taps>& taps) {
  return interpolate_taps(taps, part(x.shape, 2), [&](const Scalars& cells) {
    // The cells have been clamped, and need no check.
    Indices position{batch, channel};
    for (int axis = 0; axis < std::ssize(cells); ++axis)
      position.push_back(tensor::data_index(axis));
    return tensor::indirect_load(x.value, x.type, std::move(position), cells);
  });
}

}  // namespace anyshape::onnx
