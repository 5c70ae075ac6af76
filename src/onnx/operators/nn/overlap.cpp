// ConvTranspose and Col2Im, which lay windows over their result and add them up. Each cell of the
// result gathers the taps that fall on it.

#include <algorithm>

#include "onnx/operators/nn/convolution.h"

namespace anyshape::onnx {
namespace {

/// With fewer input channels in a group, a GEMM that stores every tap's product costs more than it
/// saves.
constexpr int64_t least_channels_to_store = 8;

/// One tap of one window, which exists where `guards` hold; `tap_guards` are among those.
struct WindowTap {
  Indices window;
  Indices tap;
  std::vector<Expr> guards;
  std::vector<Expr> tap_guards;
};

/// Without dilation only every stride-th tap can meet a cell, so only those are visited.
Shape candidate_taps(const Window& window) {
  Shape counts;
  for (const WindowAxis& axis : window) {
    counts.push_back(axis.dilation == 1 ? sym::ceil_div(axis.kernel, axis.stride) : axis.kernel);
  }
  return counts;
}

/// `window`'s inputs count the windows.
WindowTap source_of(const Window& window, const Indices& cell, const Indices& candidate) {
  WindowTap source;
  for (size_t k = 0; k < window.size(); ++k) {
    const WindowAxis& axis = window[k];
    const Expr place = cell[k] + axis.before;
    if (axis.dilation == 1) {
      source.tap.push_back(sym::mod(place, axis.stride) + candidate[k] * axis.stride);
      source.window.push_back(sym::floor_div(place, axis.stride) - candidate[k]);
      source.tap_guards.push_back(axis.kernel - 1 - source.tap.back());
    } else {
      const Expr start = place - candidate[k] * axis.dilation;
      source.tap.push_back(candidate[k]);
      source.window.push_back(sym::floor_div(start, axis.stride));
      source.guards.push_back(-sym::mod(start, axis.stride));
    }
    source.guards.push_back(source.window.back());
    source.guards.push_back(axis.input - 1 - source.window.back());
  }
  source.guards = join(source.guards, source.tap_guards);
  return source;
}

/// Images of `leading`, the batch and the channels. `place` finds a source's value in `patches`.
/// The sums are stored with their channels last, as convolutions read them.
Tensor overlap(Node& node, const Tensor& patches, const Shape& leading, const Window& window,
               const std::function<Indices(const Indices& leading, const WindowTap&)>& place) {
  const auto channels_last = [](const Indices& i) {
    return join(join({i[0]}, part(i, 2)), {i[1]});
  };
  const Shape shape = join(leading, output_extents(window));
  const auto term = [&](const Indices& i, const Indices& r) {
    const WindowTap source = source_of(window, part(i, 1), r);
    return tensor::guarded_load(patches.value, place({i[0], i.back()}, source), source.guards,
                                tensor::constant(patches.type, 0));
  };
  const Tensor sums =
      node.builder.reduce(channels_last(shape), Reducer::sum, candidate_taps(window), term);
  return node.builder.view(sums, shape, channels_last);
}

Expr flat(const Indices& indices, const Shape& shape) {
  return tensor::linear_index(indices, tensor::row_major_strides(shape));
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
    if (!wanted.empty() || automatic != AutoPad::none) {
      axis.output = wanted.empty() ? axis.input * axis.stride : wanted[k];
      share_padding(axis, sym::max(full - axis.output, 0), automatic == AutoPad::same_upper);
    } else {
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

/// A GEMM gives every tap of every window, and col2im sums them, so no multiplication is wasted.
Tensor transpose_by_product(Node& node, const Tensor& x, const Tensor& weights,
                            const Window& window) {
  const Shape entry = join(part(weights.shape, 2), {weights.shape[1]});
  const Tensor channels_last = node.builder.view(
      weights, join({weights.shape[0]}, entry),
      [](const Indices& i) { return join({i[0], i.back()}, {i.begin() + 1, i.end() - 1}); });
  const Tensor matrix =
      node.builder.reshape(channels_last, {weights.shape[0], sym::product(entry)});
  const Tensor patches = node.builder.reduce(
      join(join({x.shape[0]}, part(x.shape, 2)), {matrix.shape[1]}), Reducer::sum,
      {weights.shape[0]}, [&](const Indices& i, const Indices& r) {
        return x.at(join({i[0], r[0]}, part(i, 1, x.rank() - 1))) * matrix.at({r[0], i.back()});
      });
  return overlap(node, patches, {x.shape[0], weights.shape[1]}, window,
                 [&](const Indices& i, const WindowTap& source) {
                   return join(join({i[0]}, source.window),
                               {flat(join(source.tap, {i[1]}), entry)});
                 });
}

/// At a stride of 1 this is a plain convolution.
Tensor transpose_directly(Node& node, const Tensor& x, const Tensor& weights, const Window& window,
                          int64_t groups) {
  const Expr inputs_per_group = channels_per_group(node, weights.shape[0], groups);
  const Expr& outputs_per_group = weights.shape[1];
  node.facts.require(outputs_per_group - 1, {"it has {} output channels", {outputs_per_group}});
  const auto term = [&](const Indices& i, const Indices& r) {
    const Expr group = groups == 1 ? 0 : sym::floor_div(i[1], outputs_per_group);
    const Expr channel = group * inputs_per_group + r.back();
    const WindowTap source = source_of(window, part(i, 2), r);
    const Scalar zero = tensor::constant(x.type, 0);
    return tensor::guarded_load(x.value, join({i[0], channel}, source.window), source.guards,
                                zero) *
           tensor::guarded_load(weights.value,
                                join({channel, i[1] - group * outputs_per_group}, source.tap),
                                source.tap_guards, zero);
  };
  return node.builder.reduce(join({x.shape[0], outputs_per_group * groups}, output_extents(window)),
                             Reducer::sum, join(candidate_taps(window), {inputs_per_group}), term);
}

Tensor transpose(Node& node, const Tensor& x, const Tensor& weights, const Window& window) {
  const int64_t groups = group_count(node);
  const auto tiles = [](const WindowAxis& axis) {
    return axis.kernel == axis.stride && axis.dilation == 1 && axis.before == 0 &&
           axis.output == axis.input * axis.stride;
  };
  if (groups == 1 && std::all_of(window.begin(), window.end(), tiles)) {
    return tiled_transpose(node, x, weights, window);
  }
  const auto strides = [](const WindowAxis& axis) { return axis.stride > 1; };
  if (groups == 1 && weights.shape[0].range().max >= least_channels_to_store &&
      std::any_of(window.begin(), window.end(), strides)) {
    return transpose_by_product(node, x, weights, window);
  }
  return transpose_directly(node, x, weights, window, groups);
}

void conv_transpose(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor weights = node.input_like(1, x);
  const Window window = transposed_window(node, x, kernel_of(node, weights));
  node.facts.require_equal(x.shape[1], weights.shape[0], {channel_mismatch});
  node.produce(with_bias(node, transpose(node, x, weights, window)));
}

void columns_to_image(Node& node) {
  const Tensor columns = node.input(0);
  require_rank(columns, 3, "its input");
  if (columns.type == DType::boolean) invalid("it is not defined on bool");
  const auto extents_input = [&](int position, std::string_view role) {
    Shape sizes = node.sizes_input(position, role);
    const std::string message = fmt::format("{} has a size of {{}}", role);
    for (Expr& size : sizes) size = node.builder.require_extent(size, {message, {size}});
    return sizes;
  };
  const Shape extents = extents_input(1, "its image_shape");
  const Shape kernel = extents_input(2, "its block_shape");
  Window window = sliding_window(node, {.shape = join({1, 1}, extents)}, kernel);
  const Shape windows = output_extents(window);
  for (WindowAxis& axis : window) std::swap(axis.input, axis.output);
  const Expr taps = sym::product(kernel);
  const Expr channels = sym::floor_div(columns.shape[1], taps);
  node.facts.require_equal(
      columns.shape[1], channels * taps,
      {"its {} rows do not divide into blocks of {}", {columns.shape[1], taps}});
  node.facts.require_equal(columns.shape[2], sym::product(windows),
                           {"it has {} columns, but its image holds {} blocks"});
  node.produce(overlap(node, columns, {columns.shape[0], channels}, window,
                       [&](const Indices& i, const WindowTap& source) {
                         return Indices{i[0], i[1] * taps + flat(source.tap, kernel),
                                        flat(source.window, windows)};
                       }));
}

}  // namespace

Operators overlap_operators() {
  return {{"Col2Im", columns_to_image}, {"ConvTranspose", conv_transpose}};
}

}  // namespace anyshape::onnx
