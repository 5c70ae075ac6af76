#include <algorithm>

#include "onnx/operators/products.h"
#include "onnx/operators/window.h"

namespace anyshape::onnx {
namespace {

constexpr std::string_view channel_mismatch = "its input has {} channels, but its weights take {}";

/// The spatial extents of the weights, which `kernel_shape` may repeat.
Shape kernel_of(Node& node, const Tensor& weights) {
  require_least_rank(weights, 3, "its weights");
  Shape kernel = part(weights.shape, 2);
  const std::vector<int64_t> declared = node.integers("kernel_shape");
  if (declared.empty()) return kernel;
  require_rank(weights, static_cast<int>(declared.size()) + 2, "with this kernel, its weights");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    kernel[axis] = node.facts.require_equal(kernel[axis], declared[axis],
                                            {"its weights have size {}, but its kernel_shape {}"});
  }
  return kernel;
}

int64_t group_count(Node& node) {
  const int64_t groups = node.integer("group", 1);
  if (groups < 1) invalid("it has {} groups", groups);
  return groups;
}

Expr channels_per_group(Node& node, const Expr& channels, int64_t groups) {
  if (groups == 1) return channels;
  Expr share = sym::floor_div(channels, groups);
  const Reason reason{"its {} channels do not divide into {} groups", {channels, groups}};
  node.facts.require(share - 1, reason);
  node.facts.require_equal(channels, share * groups, reason);
  return share;
}

void produce_with_bias(Node& node, const Tensor& sum) {
  if (!node.has_input(2)) return node.produce(sum);
  const Tensor bias = node.input_like(2, sum);
  require_rank(bias, 1, "its bias");
  node.facts.require_equal(bias.shape[0], sum.shape[1], {"it has {} biases for {} channels"});
  node.produce(node.builder.compute(sum.shape,
                                    [&](const Indices& i) { return sum.at(i) + bias.at({i[1]}); }));
}

void conv(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor weights = node.input_like(1, x);
  produce_with_bias(node, convolution_products(node, x, weights).sum(node));
}

/// Here `input` is the smaller side, and padding is cut from the output.
Window transposed_window(Node& node, const Tensor& x, const Shape& kernel) {
  auto [window, automatic] = read_window(node, x, kernel);
  std::vector<int64_t> extra = node.integers("output_padding");
  if (extra.empty()) extra.resize(kernel.size());
  std::vector<int64_t> wanted = node.integers("output_shape");
  if (wanted.size() == kernel.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (extra.size() != kernel.size() || (!wanted.empty() && wanted.size() != kernel.size())) {
    invalid("its output_padding or output_shape does not have {} entries", kernel.size());
  }
  for (size_t k = 0; k < window.size(); ++k) {
    WindowAxis& axis = window[k];
    node.facts.require(axis.input - 1, {"its input has a size of {}", {axis.input}});
    const Expr full = (axis.input - 1) * axis.stride + axis.span() + extra[k];
    if (!wanted.empty()) {
      axis.output = wanted[k];
      share_padding(axis, sym::max(full - axis.output, 0), automatic == AutoPad::same_upper);
    } else {
      if (automatic != AutoPad::none) {
        const Expr excess = full - axis.input * axis.stride;
        if (node.facts.holds(excess) != sym::Answer::yes) {
          unsupported("auto_pad is not supported with a stride longer than the kernel");
        }
        share_padding(axis, excess, automatic == AutoPad::same_upper);
      }
      axis.output = full - axis.before - axis.after;
    }
    node.facts.require(axis.output - 1, {"its result would have a size of {}", {axis.output}});
  }
  return window;
}

/// Where the windows tile the output, each output cell has one source: a product over channels.
Tensor tiled_transpose(Node& node, const Tensor& x, const Tensor& weights, const Window& window) {
  const Shape leading{x.shape[0], weights.shape[1]};
  Shape pairs = leading;
  for (const WindowAxis& axis : window) pairs.insert(pairs.end(), {axis.input, axis.kernel});
  const Tensor tiles = node.builder.reduce(pairs, Reducer::sum, {weights.shape[0]},
                                           [&](const Indices& i, const Indices& r) {
                                             Indices cell{i[0], r[0]};
                                             Indices tap{r[0], i[1]};
                                             for (size_t axis = 2; axis < i.size(); ++axis)
                                               (axis % 2 == 0 ? cell : tap).push_back(i[axis]);
                                             return x.at(cell) * weights.at(tap);
                                           });
  return node.builder.reshape(tiles, join(leading, output_extents(window)));
}

void conv_transpose(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor weights = node.input_like(1, x);
  const Window window = transposed_window(node, x, kernel_of(node, weights));
  const int64_t groups = group_count(node);
  node.facts.require_equal(x.shape[1], weights.shape[0], {channel_mismatch});
  const auto tiles = [](const WindowAxis& axis) {
    return axis.kernel == axis.stride && axis.dilation == 1 && axis.before == 0 &&
           axis.output == axis.input * axis.stride;
  };
  if (groups == 1 && std::all_of(window.begin(), window.end(), tiles)) {
    return produce_with_bias(node, tiled_transpose(node, x, weights, window));
  }

  const Expr inputs_per_group = channels_per_group(node, weights.shape[0], groups);
  const Expr& outputs_per_group = weights.shape[1];
  node.facts.require(outputs_per_group - 1, {"it has {} output channels", {outputs_per_group}});
  // Without dilation only every stride-th tap meets an output cell, so only those are visited.
  Shape reduction;
  for (const WindowAxis& axis : window) {
    reduction.push_back(axis.dilation == 1 ? sym::ceil_div(axis.kernel, axis.stride) : axis.kernel);
  }
  reduction.push_back(inputs_per_group);
  const auto term = [&](const Indices& i, const Indices& r) {
    const Expr group = groups == 1 ? 0 : sym::floor_div(i[1], outputs_per_group);
    const Expr channel = group * inputs_per_group + r.back();
    Indices cell{i[0], channel};
    Indices tap{channel, i[1] - group * outputs_per_group};
    std::vector<Expr> guards;
    std::vector<Expr> tap_guards;
    for (size_t k = 0; k < window.size(); ++k) {
      const WindowAxis& axis = window[k];
      const Expr place = i[k + 2] + axis.before;
      if (axis.dilation == 1) {
        tap.push_back(sym::mod(place, axis.stride) + r[k] * axis.stride);
        cell.push_back(sym::floor_div(place, axis.stride) - r[k]);
        tap_guards.push_back(axis.kernel - 1 - tap.back());
      } else {
        tap.push_back(r[k]);
        cell.push_back(sym::floor_div(place - r[k] * axis.dilation, axis.stride));
        guards.push_back(-sym::mod(place - r[k] * axis.dilation, axis.stride));
      }
      guards.insert(guards.end(), {cell.back(), axis.input - 1 - cell.back()});
    }
    const Scalar zero = tensor::constant(x.type, 0);
    return tensor::guarded_load(x.value, cell, join(guards, tap_guards), zero) *
           tensor::guarded_load(weights.value, tap, tap_guards, zero);
  };
  const Shape shape = join({x.shape[0], outputs_per_group * groups}, output_extents(window));
  produce_with_bias(node, node.builder.reduce(shape, Reducer::sum, reduction, term));
}

}  // namespace

Products convolution_products(Node& node, const Tensor& x, const Tensor& weights) {
  const Shape kernel = kernel_of(node, weights);
  const Window window = sliding_window(node, x, kernel, false);
  const int64_t groups = group_count(node);
  const Expr inputs_per_group = weights.shape[1];
  const Expr outputs_per_group = channels_per_group(node, weights.shape[0], groups);
  node.facts.require_equal(x.shape[1], inputs_per_group * groups, {channel_mismatch});

  const auto term = [=](const Indices& i, const Indices& r) {
    const Indices taps(r.begin(), r.end() - 1);
    const Expr group = groups == 1 ? 0 : sym::floor_div(i[1], outputs_per_group);
    const Scalar cell = load_window(x, window, {i[0], group * inputs_per_group + r.back()},
                                    part(i, 2), taps, tensor::constant(x.type, 0));
    return cell * weights.at(join({i[1], r.back()}, taps));
  };
  const Shape shape = join({x.shape[0], weights.shape[0]}, output_extents(window));
  return {shape, join(kernel, {inputs_per_group}), term};
}

Operators convolution_operators() { return {{"Conv", conv}, {"ConvTranspose", conv_transpose}}; }

}  // namespace anyshape::onnx
