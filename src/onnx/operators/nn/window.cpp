#include "onnx/operators/nn/window.h"

namespace anyshape::onnx {
namespace {

std::vector<int64_t> per_axis(Node& node, std::string_view name, size_t count, int64_t least) {
  std::vector<int64_t> values = node.integers(name);
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) invalid("it has {} {}, not {}", values.size(), name, count);
  for (const int64_t value : values) {
    if (value < least) invalid("its {} include {}", name, value);
  }
  return values;
}

}  // namespace

std::pair<Window, AutoPad> read_window(Node& node, const Tensor& input, const Shape& kernel) {
  const size_t rank = kernel.size();
  require_rank(input, static_cast<int>(rank) + 2, "with this kernel, its input");
  const std::vector<int64_t> strides = per_axis(node, "strides", rank, 1);
  const std::vector<int64_t> dilations = per_axis(node, "dilations", rank, 1);
  std::vector<int64_t> pads = per_axis(node, "pads", 2 * rank, 0);
  const std::string_view mode = node.text("auto_pad", "NOTSET");
  AutoPad automatic = AutoPad::none;
  if (mode == "SAME_UPPER") {
    automatic = AutoPad::same_upper;
  } else if (mode == "SAME_LOWER") {
    automatic = AutoPad::same_lower;
  } else if (mode == "VALID") {
    pads.assign(2 * rank, 0);
  } else if (mode != "NOTSET" && !mode.empty()) {
    unsupported("auto_pad '{}' is not supported", mode);
  }
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    node.facts.require(kernel[axis] - 1, {"its kernel has a size of {}", {kernel[axis]}});
    window.push_back({input.shape[axis + 2], kernel[axis], strides[axis], dilations[axis],
                      pads[axis], pads[rank + axis]});
  }
  return {window, automatic};
}

void share_padding(WindowAxis& axis, const Expr& total, bool odd_cell_goes_last) {
  axis.before = sym::floor_div(odd_cell_goes_last ? total : total + 1, 2);
  axis.after = total - axis.before;
}

Window sliding_window(Node& node, const Tensor& input, const Shape& kernel, WindowFit fit) {
  const bool rounds_up = fit == WindowFit::rounds_up;
  auto [window, automatic] = read_window(node, input, kernel);
  for (WindowAxis& axis : window) {
    if (automatic != AutoPad::none) {
      node.facts.require(axis.input - 1, {"its input has a size of {}", {axis.input}});
      axis.output = sym::ceil_div(axis.input, axis.stride);
      const Expr last_cells = sym::mod(axis.input - 1, axis.stride) + 1;
      share_padding(axis, sym::max(axis.span() - last_cells, 0), automatic == AutoPad::same_upper);
      continue;
    }
    axis.overhangs = rounds_up && axis.stride > 1;
    const Expr padded = axis.input + axis.before + axis.after;
    const Expr slack = padded - axis.span() + (axis.overhangs ? axis.stride - 1 : 0);
    const Reason reason{"its window of {} does not fit a padded size of {}", {axis.span(), padded}};
    if (fit != WindowFit::whole &&
        !node.expect(slack, static_cast<int>(&axis - window.data()), reason)) {
      // As in ONNX Runtime and in ONNX's shape inference, the quotient is rounded towards zero.
      node.facts.require(slack + (rounds_up ? 1 : 2) * axis.stride - (rounds_up ? 0 : 1), reason);
      axis.output = rounds_up ? 0 : sym::select(slack + axis.stride - 1, 1, 0);
      axis.overhangs = true;
      continue;
    }
    node.facts.require(slack, reason);
    axis.output = sym::floor_div(slack, axis.stride) + 1;
    if (rounds_up) {
      // A window may not start in the padding at the end.
      const Expr starts = sym::ceil_div(axis.input + axis.before, axis.stride);
      if (sym::less_equal(axis.after + axis.stride, axis.span()) != sym::Answer::yes) {
        axis.output = sym::max(sym::min(axis.output, starts), axis.output - 1);
      }
    }
  }
  return window;
}

Shape output_extents(const Window& window) {
  Shape shape;
  shape.reserve(window.size());
  for (const WindowAxis& axis : window) shape.push_back(axis.output);
  return shape;
}

Scalar load_window(const Tensor& input, const Window& window, Indices leading,
                   const Indices& position, const Indices& taps, const Scalar& fill) {
  std::vector<Expr> guards;
  for (size_t k = 0; k < window.size(); ++k) {
    const WindowAxis& axis = window[k];
    const Expr cell = axis.cell(position[k], taps[k]);
    if (!(axis.before == 0)) guards.push_back(cell);
    if (!(axis.after == 0) || axis.overhangs) guards.push_back(axis.input - 1 - cell);
    leading.push_back(cell);
  }
  return tensor::guarded_load(input.value, std::move(leading), std::move(guards), fill);
}

}  // namespace anyshape::onnx
