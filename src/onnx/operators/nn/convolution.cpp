#include "onnx/operators/nn/convolution.h"

#include "onnx/operators/image/sampling.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/math/products.h"

namespace anyshape::onnx {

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

int64_t group_count(Node& node, std::string_view name) {
  const int64_t groups = node.integer(name, 1);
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

Tensor with_bias(Node& node, const Tensor& sum, int position) {
  if (!node.has_input(position)) return sum;
  const Tensor bias = node.input_like(position, sum);
  require_rank(bias, 1, "its bias");
  node.facts.require_equal(bias.shape[0], sum.shape[1], {"it has {} biases for {} channels"});
  return node.builder.compute(sum.shape,
                              [&](const Indices& i) { return sum.at(i) + bias.at({i[1]}); });
}

namespace {

Tensor convolve(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor weights = node.input_like(1, x);
  return with_bias(node, convolution_products(node, x, weights).sum(node));
}

void conv(Node& node) { node.produce(convolve(node)); }

void fused_conv(Node& node) {
  Tensor result = convolve(node);
  if (node.has_input(3)) {
    const Tensor addend = node.input_like(3, result);
    require_broadcast_to(node.facts, addend.shape, result.shape);
    result = node.builder.compute(result.shape, [&](const Indices& i) {
      return result.at(i) + broadcast_at(addend, result.shape, i);
    });
  }
  const std::vector<float> parameters = node.reals("activation_params");
  const auto parameter = [&](int which, float otherwise) {
    return which < std::ssize(parameters) ? parameters[which] : otherwise;
  };
  const std::string_view name = node.text("activation", "");
  node.produce(name.empty() ? result : map(node, result, find_activation(name, parameter)));
}

/// What each tap of each window reads: [batch, windows…, taps, channels].
Tensor deformed_patches(Node& node, const Tensor& x, const Window& window, const Shape& kernel) {
  const int axes = static_cast<int>(kernel.size());
  const Expr taps = sym::product(kernel);
  const int64_t groups = group_count(node, "offset_group");
  const Expr members = channels_per_group(node, x.shape[1], groups);
  const auto per_tap = [&](int position, int count, std::string_view role) {
    Tensor operand = node.input_like(position, x);
    require_rank(operand, x.rank(), role);
    const Shape wanted = join({x.shape[0], groups * taps * count}, output_extents(window));
    const std::string message = fmt::format("{} has a size of {{}} where {{}} is needed", role);
    for (int axis = 0; axis < x.rank(); ++axis) {
      node.facts.require_equal(operand.shape[axis], wanted[axis], {message});
    }
    return operand;
  };
  const Tensor offsets = per_tap(2, axes, "its offset");
  std::optional<Tensor> mask;
  if (node.has_input(4)) mask = per_tap(4, 1, "its mask");
  require_cells(node, x);
  const Shape shape = join(join({x.shape[0]}, output_extents(window)), {taps, x.shape[1]});
  return node.builder.compute(shape, [&](const Indices& i) {
    const Indices position = part(i, 1, axes + 1);
    const Indices tap = tensor::delinearize(i[axes + 1], kernel);
    const Expr entry = sym::floor_div(i.back(), members) * taps + i[axes + 1];
    std::vector<Taps> around;
    for (int axis = 0; axis < axes; ++axis) {
      const Scalar place = size_as(x.type, window[axis].cell(position[axis], tap[axis])) +
                           offsets.at(join({i[0], entry * axes + axis}, position));
      around.push_back(with_zeros_outside(linear_taps(place), window[axis].input));
    }
    const Scalar value = sample_image(x, i[0], i.back(), around);
    return mask ? value * mask->at(join({i[0], entry}, position)) : value;
  });
}

void deform_conv(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor weights = node.input_like(1, x);
  const Shape kernel = kernel_of(node, weights);
  if (kernel.size() > 3) unsupported("images of {} axes are not supported", kernel.size());
  const Window window = sliding_window(node, x, kernel);
  const int64_t groups = group_count(node);
  const Expr& inputs_per_group = weights.shape[1];
  const Expr outputs_per_group = channels_per_group(node, weights.shape[0], groups);
  node.facts.require_equal(x.shape[1], inputs_per_group * groups, {channel_mismatch});
  const Tensor patches = deformed_patches(node, x, window, kernel);
  const Expr taps = sym::product(kernel);
  const Tensor flat = node.builder.reshape(weights, {weights.shape[0], inputs_per_group, taps});
  const auto term = [&](const Indices& i, const Indices& r) {
    const Expr group = groups == 1 ? 0 : sym::floor_div(i[1], outputs_per_group);
    return patches.at(join(join({i[0]}, part(i, 2)), {r[0], group * inputs_per_group + r[1]})) *
           flat.at({i[1], r[1], r[0]});
  };
  const Shape shape = join({x.shape[0], weights.shape[0]}, output_extents(window));
  node.produce(
      with_bias(node, node.builder.reduce(shape, Reducer::sum, {taps, inputs_per_group}, term), 3));
}

}  // namespace

Products convolution_products(Node& node, const Tensor& x, const Tensor& weights) {
  const Shape kernel = kernel_of(node, weights);
  const Window window = sliding_window(node, x, kernel);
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

Operators convolution_operators() {
  return {{"Conv", conv}, {"DeformConv", deform_conv}, {"com.microsoft.FusedConv", fused_conv}};
}

}  // namespace anyshape::onnx
