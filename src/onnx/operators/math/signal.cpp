// Fourier transforms, windows and mel filters. The last axis of a signal is its real part, and
// perhaps its imaginary part.

#include "onnx/control/control_flow.h"
#include "onnx/operators/math/fourier.h"

namespace anyshape::onnx {
namespace {

Tensor as_signal(Node& node, Tensor x) {
  require_least_rank(x, 2, "its signal");
  const Reason reason{"its signal's last axis has size {}, not 1 or 2", {x.shape.back()}};
  node.facts.require(x.shape.back() - 1, reason);
  node.facts.require(2 - x.shape.back(), reason);
  return x;
}

Expr length_input(Node& node, int position, std::string_view role) {
  const Expr length = node.size_input(position, role);
  return node.builder.require_extent(length, {fmt::format("{} is {{}}", role), {length}});
}

Expr bin_count(const Expr& length, bool is_one_sided) {
  return is_one_sided ? sym::floor_div(length, 2) + 1 : length;
}

Tensor transform_along(Node& node, const Tensor& x, int axis) {
  const int last = x.rank() - 2;
  const bool is_inverse = node.flag("inverse");
  const bool is_one_sided = node.flag("onesided");
  const bool is_mirrored = is_inverse && is_one_sided;
  const Expr& given = x.shape[axis];
  const Expr length = node.has_input(1) ? length_input(node, 1, "its length")
                      : is_mirrored     ? 2 * (given - 1)
                                        : given;
  node.facts.require(length - 1, {"its length is {}", {length}});

  const auto exchange = [&](const Indices& i) {
    return with(with(i, axis, i[last]), last, i[axis]);
  };
  const Tensor whole = node.builder.compute(exchange(with(x.shape, axis, length)), [&](Indices i) {
    const Expr place = i[last];
    if (is_mirrored) i[last] = sym::min(place, length - place);
    Scalar value = tensor::guarded_load(x.value, exchange(i), {given - 1 - i[last]},
                                        tensor::constant(x.type, 0));
    if (!is_mirrored) return value;
    const Scalar is_conjugate =
        both(tensor::holds(2 * place - length - 1), tensor::holds(i.back() - 1));
    return select(is_conjugate, unary(ScalarOp::neg, value), value);
  });
  const Tensor sums = fourier_transform(node, whole, bin_count(length, is_one_sided && !is_inverse),
                                        is_inverse ? 1 : -1);
  const Shape shape = with(exchange(sums.shape), last + 1, is_mirrored ? 1 : 2);
  return node.builder.compute(shape, [&](const Indices& i) {
    const Scalar sum = sums.at(exchange(i));
    return is_inverse ? sum / size_as(x.type, length) : sum;
  });
}

void discrete_fourier_transform(Node& node) {
  const Tensor x = as_signal(node, node.float_input(0));
  const Expr axis = node.opset < 20     ? node.integer("axis", 1)
                    : node.has_input(2) ? node.size_input(2, "its axis")
                                        : -2;
  node.produce(choose_axes(node.builder, {axis}, x.rank(), [&](const std::vector<int>& chosen) {
    if (chosen[0] == x.rank() - 1) invalid("its axis is that of the real and imaginary parts");
    return Tensors{transform_along(node, x, chosen[0])};
  })[0]);
}

void short_time_fourier_transform(Node& node) {
  // PyTorch exports a real signal without its last axis.
  const Tensor given = node.float_input(0);
  const Tensor x = as_signal(node, given.rank() == 2 ? insert_axes(node, given, {2}) : given);
  require_rank(x, 3, "its signal");
  const Expr step = length_input(node, 1, "its frame_step");
  node.facts.require(step - 1, {"its frame_step is {}", {step}});
  Expr length = node.has_input(3) ? length_input(node, 3, "its frame_length") : x.shape[1];
  std::optional<Tensor> window;
  if (node.has_input(2)) {
    window = node.input_like(2, x);
    require_rank(*window, 1, "its window");
    length =
        node.facts.require_equal(window->shape[0], node.has_input(3) ? length : window->shape[0],
                                 {"its window has a length of {}, but its frames {}"});
  }
  const Reason reason{"a frame of {} does not fit a signal of {}", {length, x.shape[1]}};
  node.facts.require(length - 1, reason);
  node.facts.require(x.shape[1] - length, reason);
  const Expr count = sym::floor_div(x.shape[1] - length, step) + 1;
  const Tensor frames =
      node.builder.compute({x.shape[0], count, length, x.shape[2]}, [&](const Indices& i) {
        const Scalar sample = x.at({i[0], i[1] * step + i[2], i[3]});
        return window ? sample * window->at({i[2]}) : sample;
      });
  node.produce(fourier_transform(node, frames, bin_count(length, node.flag("onesided", true)), -1));
}

/// Σ weights[k] × cos(k × the angle).
void cosine_window(Node& node, const std::vector<double>& weights) {
  const Expr size = length_input(node, 0, "its size");
  const Expr period = sym::max(node.flag("periodic", true) ? size : size - 1, 1);
  const DType type = node.type("output_datatype", DType::f32);
  node.produce(node.builder.compute({size}, [&](const Indices& i) {
    Scalar sum = tensor::constant(DType::f32, weights[0]);
    for (int k = 1; k < std::ssize(weights); ++k) {
      sum = sum + number(sum, weights[k]) * phasor(DType::f32, k * i[0], period).cosine;
    }
    return tensor::cast(type, sum);
  }));
}

void hann_window(Node& node) { cosine_window(node, {0.5, -0.5}); }

void hamming_window(Node& node) {
  if (node.opset < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  cosine_window(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

void blackman_window(Node& node) { cosine_window(node, {0.42, -0.5, 0.08}); }

void mel_weight_matrix(Node& node) {
  const Expr bands = length_input(node, 0, "its num_mel_bins");
  const Expr length = length_input(node, 1, "its dft_length");
  const auto hertz = [&](int position) {
    return tensor::cast(DType::f32, only_element(node, node.input(position), "each frequency"));
  };
  const Scalar one = tensor::constant(DType::f32, 1);
  const Scalar corner = number(one, 700);
  // The bins at which the triangles start, peak and end: even steps of log(1 + hertz / 700).
  const Tensor edges = node.builder.compute({bands + 2}, [&](const Indices& i) {
    const Scalar fraction = size_as(DType::f32, i[0]) / size_as(DType::f32, bands + 2);
    const Scalar span = (corner + hertz(4)) / (corner + hertz(3));
    const Scalar edge =
        (corner + hertz(3)) * tensor::apply(ScalarOp::pow, {span, fraction}) - corner;
    return unary(ScalarOp::floor, size_as(DType::f32, length + 1) * edge / hertz(2));
  });
  const DType type = node.type("output_datatype", DType::f32);
  node.produce(node.builder.compute({bin_count(length, true), bands}, [&](const Indices& i) {
    const Scalar bin = size_as(DType::f32, i[0]);
    const Scalar peak = edges.at({i[1] + 1});
    const Scalar foot = select(less(bin, peak), edges.at({i[1]}), edges.at({i[1] + 2}));
    const Scalar slope = (bin - peak) / (foot - peak);
    const Scalar height =
        select(less(unary(ScalarOp::abs, slope), one), one - slope, number(one, 0));
    return tensor::cast(type, select(equal(bin, peak), one, height));
  }));
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", blackman_window},    {"DFT", discrete_fourier_transform},
      {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
      {"MelWeightMatrix", mel_weight_matrix}, {"STFT", short_time_fourier_transform},
  };
}

}  // namespace anyshape::onnx
