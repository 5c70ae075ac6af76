// Operators that cut tensors apart and join them.

#include <algorithm>
#include <limits>

#include "onnx/operators/common.h"

namespace anyshape::onnx {
namespace {

/// A bound of Slice counted from the front, not yet clamped. Exporters write "to the end" as the
/// limit of an int64_t or an int32_t, which must meet no arithmetic.
Expr from_front(Facts& facts, const Expr& bound, const Expr& extent) {
  constexpr int64_t large = std::numeric_limits<int32_t>::max();
  constexpr int64_t huge = int64_t{1} << 60;
  if (const auto value = bound.constant(); value && (*value >= large || *value <= -large)) {
    if (*value < huge && *value > -huge) {
      const int64_t limit = std::abs(*value) - 1;
      facts.require(limit - extent, {"a size of {} is above its limit of {}", {extent, limit}});
    }
    return *value > 0 ? extent : -1;
  }
  if (facts.holds(bound) == sym::Answer::yes) return bound;
  return sym::select(bound, bound, bound + extent);
}

struct Run {
  Expr start;
  Expr length;
  int64_t step = 1;
};

/// An empty run may start anywhere, so only one side of each bound is clamped.
Run slice_axis(Facts& facts, const Expr& extent, const Expr& start, const Expr& end, int64_t step) {
  if (step == 0) invalid("it has a step of 0");
  // No axis is long enough to tell a longer step from this one.
  constexpr int64_t longest_step = int64_t{1} << 40;
  step = std::clamp(step, -longest_step, longest_step);
  Expr first = sym::max(from_front(facts, start, extent), 0);
  const Expr last = from_front(facts, end, extent);
  if (step < 0) first = sym::min(first, extent - 1);
  const Expr distance = step > 0 ? sym::min(last, extent) - first : first - sym::max(last, -1);
  return {facts.simplify(first),
          sym::ceil_div(facts.simplify(sym::max(distance, 0)), std::abs(step)), step};
}

void slice(Node& node) {
  const Tensor x = node.input(0);
  const auto bounds = [&](std::string_view name, int position) {
    if (node.opset >= 10) return node.sizes_input(position, "its bounds");
    const std::vector<int64_t> values = node.integers(name);
    return Indices(values.begin(), values.end());
  };
  const Indices starts = bounds("starts", 1);
  const Indices ends = bounds("ends", 2);
  std::vector<int64_t> given_axes = node.integers_or_input("axes", 3, 10);
  for (size_t axis = 0; !node.has("axes") && !node.has_input(3) && axis < starts.size(); ++axis) {
    given_axes.push_back(static_cast<int64_t>(axis));
  }
  const std::vector<int> axes = normalize_axes(given_axes, x.rank());
  const std::vector<int64_t> steps = node.has_input(4) ? node.integers_input(4, "its steps")
                                                       : std::vector<int64_t>(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    invalid("its starts, ends, axes and steps differ in length");
  }
  std::vector<Run> runs(x.rank());
  Shape shape = x.shape;
  for (size_t k = 0; k < axes.size(); ++k) {
    runs[axes[k]] = slice_axis(node.facts, x.shape[axes[k]], starts[k], ends[k], steps[k]);
    shape[axes[k]] = runs[axes[k]].length;
  }
  node.produce(node.builder.view(x, shape, [&](Indices i) {
    for (size_t axis = 0; axis < i.size(); ++axis) {
      i[axis] = runs[axis].start + i[axis] * runs[axis].step;
    }
    return i;
  }));
}

void split(Node& node) {
  const Tensor x = node.input(0);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  const std::vector<int64_t> listed = node.integers("split");
  Shape lengths(listed.begin(), listed.end());
  if (node.has_input(1)) lengths = node.sizes_input(1, "its lengths");
  const int count = node.output_count();
  if (node.integer("num_outputs", count) != count) invalid("num_outputs is not {}", count);
  if (lengths.empty()) {
    const Expr& extent = x.shape[axis];
    if (node.opset < 18) {
      lengths.assign(count, sym::floor_div(extent, count));
    } else {
      lengths.assign(count, sym::ceil_div(extent, count));
      lengths.back() = extent - lengths[0] * (count - 1);
    }
  }
  if (std::ssize(lengths) != count)
    invalid("it has {} lengths for {} outputs", lengths.size(), count);
  for (const Tensor& piece : split_lengths(node, x, axis, lengths)) node.produce(piece);
}

void concat(Node& node) {
  std::vector<Tensor> operands;
  operands.reserve(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) operands.push_back(node.input(i));
  node.produce(concatenate(node, operands, node.integer("axis")));
}

}  // namespace

Operators slice_operators() { return {{"Concat", concat}, {"Slice", slice}, {"Split", split}}; }

}  // namespace anyshape::onnx
