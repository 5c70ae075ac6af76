#include "onnx/control/control_flow.h"
#include "onnx/operators/common.h"

namespace anyshape::onnx {
namespace {

/// The cells added at each end of every axis. A negative number removes cells.
struct Padding {
  Shape before;
  Shape after;
};

Padding read_padding(Node& node, int rank) {
  const Shape pads = node.sizes_or_input("pads", 1, 11);
  const std::vector<int> all = axis_range(0, rank);
  const Indices axes =
      node.has_input(3) ? node.sizes_input(3, "its axes") : Indices(all.begin(), all.end());
  if (pads.size() != 2 * axes.size())
    invalid("it has {} pads for {} axes", pads.size(), axes.size());
  const auto by_axis = [&](const Indices& values) {
    Shape cells = spread(node.facts, axes, values, rank, 0);
    for (Expr& count : cells) count = node.builder.name_size(count, {});
    return cells;
  };
  const auto count = static_cast<int>(axes.size());
  return {by_axis(part(pads, 0, count)), by_axis(part(pads, count))};
}

Shape padded_shape(Node& node, const Tensor& x, const Padding& padding) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr extent = x.shape[axis] + padding.before[axis] + padding.after[axis];
    shape.push_back(
        node.builder.require_extent(extent, {"its result would have a size of {}", {extent}}));
  }
  return shape;
}

Tensor pad_with_value(Node& node, const Tensor& x, const Padding& padding, const Scalar& value) {
  return node.builder.compute(padded_shape(node, x, padding), [&](Indices i) {
    std::vector<Expr> guards;
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = i[axis] - padding.before[axis];
      guards.insert(guards.end(), {i[axis], x.shape[axis] - 1 - i[axis]});
    }
    if (value->op == ScalarOp::constant) return tensor::guarded_load(x.value, i, guards, value);
    Scalar is_inside = tensor::constant(DType::boolean, 1);
    for (const Expr& guard : guards) is_inside = both(is_inside, tensor::holds(guard));
    return select(is_inside, tensor::guarded_load(x.value, i, guards, number(value, 0)), value);
  });
}

/// The cell of an axis of `extent` that stands in for `cell`, which may lie outside it.
Expr source_cell(std::string_view mode, const Expr& cell, const Expr& extent) {
  const Expr last = extent - 1;
  if (mode == "edge") return sym::min(sym::max(cell, 0), last);
  if (mode == "wrap") return sym::mod(cell, extent);
  const bool reflects_once =
      sym::proves_nonnegative(cell + last) && sym::proves_nonnegative(2 * last - cell);
  const Expr folded = reflects_once ? absolute(cell) : sym::mod(cell, sym::max(2 * last, 1));
  return sym::min(folded, 2 * last - folded);
}

void pad(Node& node) {
  const Tensor x = node.input(0);
  const Padding padding = read_padding(node, x.rank());
  const std::string_view mode = node.text("mode", "constant");
  Scalar value = tensor::constant(x.type, node.real("value", 0));
  if (mode == "constant") {
    if (node.has_input(2)) value = only_element(node, node.input_like(2, x), "its value");
    return node.produce(pad_with_value(node, x, padding, value));
  }
  if (mode != "edge" && mode != "reflect" && mode != "wrap") {
    unsupported("the mode '{}' is not supported", mode);
  }
  node.produce(node.builder.compute(padded_shape(node, x, padding), [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Expr& before = padding.before[axis];
      const Expr& after = padding.after[axis];
      if (before == 0 && after == 0) continue;
      // Cells are removed first, so that none of them is repeated.
      const Expr first = sym::max(-before, 0);
      Expr kept = x.shape[axis] - first - sym::max(-after, 0);
      const Reason reason{"it has {} cells to repeat on axis {}", {kept, axis}};
      if (node.facts.is_local(before) || node.facts.is_local(after)) {
        node.facts.require(sym::max(kept - 1, -sym::max(before, after)), reason);
        kept = node.builder.name_size(sym::max(kept, 1), any_size);
      } else {
        node.facts.require(kept - 1, reason);
      }
      i[axis] = first + source_cell(mode, i[axis] - before - first, kept);
    }
    return x.at(i);
  }));
}

void center_crop_pad(Node& node) {
  const Tensor x = node.input(0);
  const Shape wanted = node.sizes_input(1, "its shape");
  const std::vector<int> axes =
      node.has("axes") ? normalize_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  if (wanted.size() != axes.size())
    invalid("it has {} sizes for {} axes", wanted.size(), axes.size());
  Padding padding{Shape(x.rank()), Shape(x.rank())};
  for (size_t k = 0; k < axes.size(); ++k) {
    const Expr change = wanted[k] - x.shape[axes[k]];
    padding.before[axes[k]] =
        sym::select(change, sym::floor_div(change, 2), -sym::floor_div(-change, 2));
    padding.after[axes[k]] = change - padding.before[axes[k]];
  }
  node.produce(pad_with_value(node, x, padding, tensor::constant(x.type, 0)));
}

}  // namespace

Operators pad_operators() { return {{"CenterCropPad", center_crop_pad}, {"Pad", pad}}; }

}  // namespace anyshape::onnx
