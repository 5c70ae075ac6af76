// Operators that cut tensors apart and join them.

#include <algorithm>
#include <limits>

#include "onnx/control/control_flow.h"
#include "onnx/operators/common.h"

namespace anyshape::onnx {
namespace {

/// A bound of Slice counted from the front, not yet clamped. Exporters write "to the end" as the
/// limit of an int64_t or an int32_t, on which arithmetic would overflow.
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

struct AxisSlice {
  Expr start;
  Expr length;
  Expr step = 1;
};

/// Whether `value` comes from data, and may be anything.
bool is_wild(const Facts& facts, const Expr& value) {
  return facts.is_local(value) && value.range().min < 0;
}

/// An empty slice may start anywhere, so only one side of each bound is clamped.
AxisSlice slice_axis(Builder& builder, const Expr& extent, const Expr& start, const Expr& end,
                     Expr step) {
  Facts& facts = builder.facts();
  const bool needs_names = is_wild(facts, start) || is_wild(facts, end) || is_wild(facts, step);
  const auto clamped = [&](const Expr& value, const Expr& limit) {
    return builder.name_size(sym::max(sym::min(value, limit), -limit), {});
  };
  const auto bound = [&](const Expr& given) {
    return from_front(facts, is_wild(facts, given) ? clamped(given, extent + 1) : given, extent);
  };
  // No axis is long enough for a larger step to give another result.
  step = clamped(step, int64_t{1} << 40);
  facts.require(absolute(step) - 1, {"it has a step of 0"});
  const Expr forward = sym::max(bound(start), 0);
  const Expr first = sym::select(step, forward, sym::min(forward, extent - 1));
  const Expr last = bound(end);
  const Expr distance =
      sym::select(step, sym::min(last, extent) - first, first - sym::max(last, -1));
  const Expr length =
      sym::ceil_div(facts.simplify(sym::max(distance, 0)), sym::max(absolute(step), 1));
  if (!needs_names) return {facts.simplify(first), length, step};
  // The start of an empty slice and the step of one with a single element are unused. They are set
  // to 0 and 1, so that no index overflows.
  const Expr count = builder.name_size(length, any_size);
  return {builder.name_size(sym::select(count - 1, first, 0), any_size), count,
          step.is_constant() ? step : builder.name_size(sym::select(count - 2, step, 1), {})};
}

/// A loop often cuts its one bound out of a list, as offsets[i : i + 1], whose length only the run
/// knows.
Indices bounds_input(Node& node, std::string_view name, int position) {
  if (node.has_input(position)) {
    const Tensor list = node.input(position);
    if (list.rank() == 1 && node.facts.is_local(list.shape[0]) &&
        node.expect(equality(list.shape[0], 1), position, {"it has {} bounds", {list.shape[0]}})) {
      return {node.one_size(take(node, list, 0, 0), "each bound")};
    }
  }
  return node.sizes_or_input(name, position, 10);
}

void slice(Node& node) {
  const Tensor x = node.input(0);
  const Indices starts = bounds_input(node, "starts", 1);
  const Indices ends = bounds_input(node, "ends", 2);
  Indices axes = node.sizes_or_input("axes", 3, 10);
  for (size_t axis = 0; !node.has("axes") && !node.has_input(3) && axis < starts.size(); ++axis) {
    axes.emplace_back(static_cast<int64_t>(axis));
  }
  const Indices steps =
      node.has_input(4) ? node.sizes_input(4, "its steps") : Indices(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    invalid("its starts, ends, axes and steps differ in length");
  }
  const auto by_axis = [&](const Indices& values, const Expr& otherwise) {
    return spread(node.facts, axes, values, x.rank(), otherwise);
  };
  const Indices is_cut = by_axis(Indices(axes.size(), 1), 0);
  const Indices start = by_axis(starts, 0);
  const Indices end = by_axis(ends, 0);
  const Indices step = by_axis(steps, 1);
  std::vector<AxisSlice> runs(x.rank());
  Shape shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_cut[axis] == 0) continue;
    const Expr stop = sym::select(is_cut[axis] - 1, end[axis], x.shape[axis]);
    runs[axis] = slice_axis(node.builder, x.shape[axis], start[axis], stop, step[axis]);
    shape[axis] = runs[axis].length;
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
  if (node.has_input(1)) lengths = node.lengths_input(1);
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
