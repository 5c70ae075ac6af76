// Softmax and the normalisations. Statistics keep the reduced axes, with extent 1.

#include "onnx/operators/nn/normalization.h"

#include <limits>

#include "base/narrow.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/math/cast.h"

namespace anyshape::onnx {
namespace {

/// The rows of `shape` along `axes`.
struct ReducedRows {
  Node& node;
  Shape shape;
  std::vector<int> axes;

  Tensor reduce(Reducer reducer, const std::function<Scalar(const Indices&)>& element) const {
    return reduce_axes(node, shape, axes, true, reducer, element);
  }

  Tensor reduce(Reducer reducer, const Tensor& x) const {
    return reduce(reducer, [&](const Indices& i) { return x.at(i); });
  }

  /// The statistic of the row that `indices` lies in.
  Scalar at(const Tensor& statistic, Indices indices) const {
    for (const int axis : axes) indices[axis] = 0;
    return statistic.at(std::move(indices));
  }

  Tensor powers(const Tensor& x, const Tensor& base) const {
    return node.builder.compute(
        shape, [&](const Indices& i) { return unary(ScalarOp::exp, x.at(i) - at(base, i)); });
  }

  Tensor scaled(const Tensor& x, const Tensor& scale) const {
    return node.builder.compute(shape, [&](const Indices& i) { return x.at(i) * at(scale, i); });
  }

  Scalar average(const Scalar& sum) const { return sum / count_along(shape, axes, sum->type); }

  Tensor mean(const Tensor& x) const {
    return map(node, reduce(Reducer::sum, x), [&](const Scalar& sum) { return average(sum); });
  }

  /// Two-pass variance, since the mean of squares minus the squared mean suffers from cancellation.
  Tensor centred_squares(const Tensor& x, const Tensor& centre) const {
    return reduce(Reducer::sum, [&](const Indices& i) {
      const Scalar centred = x.at(i) - at(centre, i);
      return centred * centred;
    });
  }

  Tensor deviation(const Tensor& squares, float epsilon) const {
    return map(node, squares, [&](const Scalar& sum) {
      return unary(ScalarOp::sqrt, average(sum) + number(sum, epsilon));
    });
  }
};

}  // namespace

Tensor softmax_along(Node& node, const Tensor& x, const std::vector<int>& axes) {
  const ReducedRows rows{node, x.shape, axes};
  const Tensor weights = rows.powers(x, rows.reduce(Reducer::max, x));
  const Tensor sum = rows.reduce(Reducer::sum, weights);
  return rows.scaled(weights, map(node, sum, [](const Scalar& s) { return number(s, 1) / s; }));
}

Tensor masked_softmax_along(Node& node, const Tensor& x, const std::vector<int>& axes,
                            const std::function<Scalar(const Indices&)>& sink) {
  const ReducedRows rows{node, x.shape, axes};
  const double lowest = x.type == DType::f64 ? std::numeric_limits<double>::lowest()
                                             : std::numeric_limits<float>::lowest();
  const Tensor base = map(node, rows.reduce(Reducer::max, x),
                          [&](const Scalar& most) { return maximum(most, number(most, lowest)); });
  const Tensor weights = rows.powers(x, base);
  const Tensor sum = rows.reduce(Reducer::sum, weights);
  const Tensor scale = node.builder.compute(sum.shape, [&](const Indices& i) {
    const Scalar total = sink ? sum.at(i) + unary(ScalarOp::exp, sink(i) - base.at(i)) : sum.at(i);
    // The greatest weight is 1, so only a wholly masked row sums to less.
    return number(total, 1) / maximum(total, number(total, 1));
  });
  return rows.scaled(weights, scale);
}

Tensor log_softmax_along(Node& node, const Tensor& x, const std::vector<int>& axes) {
  const ReducedRows rows{node, x.shape, axes};
  const Tensor most = rows.reduce(Reducer::max, x);
  const auto shifted = [&](const Indices& i) { return x.at(i) - rows.at(most, i); };
  // The greatest elements are counted apart, since their weights of 1 would swamp a small rest.
  const Scalar zero = tensor::constant(x.type, 0);
  const Scalar one = tensor::constant(x.type, 1);
  const Tensor ties = rows.reduce(
      Reducer::sum, [&](const Indices& i) { return select(equal(shifted(i), zero), one, zero); });
  const Tensor rest = rows.reduce(Reducer::sum, [&](const Indices& i) {
    return select(equal(shifted(i), zero), zero, unary(ScalarOp::exp, shifted(i)));
  });
  const Tensor log = map(node, {ties, rest}, [&](const Scalars& sums) {
    return log_one_plus(sums[0] - one + sums[1]);
  });
  return node.builder.compute(x.shape,
                              [&](const Indices& i) { return shifted(i) - rows.at(log, i); });
}

Normalized normalize_layer(Node& node, const Tensor& x, const LayerNorm& norm) {
  const ReducedRows rows{node, x.shape, axis_range(norm.first_axis, x.rank())};
  require_broadcast_to(node.facts, norm.scale.shape, x.shape);
  if (norm.bias) require_broadcast_to(node.facts, norm.bias->shape, x.shape);
  Tensor mean = rows.mean(x);
  if (!norm.centres) mean = map(node, mean, [](const Scalar& m) { return number(m, 0); });
  const auto centred = [&](const Indices& i) {
    return norm.centres ? x.at(i) - rows.at(mean, i) : x.at(i);
  };
  const Tensor squares = rows.reduce(Reducer::sum, [&](const Indices& i) {
    const Scalar value = centred(i);
    return value * value;
  });
  const Tensor deviation = rows.deviation(squares, norm.epsilon);
  const Tensor factor = map(node, deviation, [](const Scalar& d) { return number(d, 1) / d; });
  const Tensor result = node.builder.compute(x.shape, [&](const Indices& i) {
    // ONNX defines LayerNormalization by the reciprocal, and RMSNormalization by a division.
    const Scalar normalized =
        norm.centres ? centred(i) * rows.at(factor, i) : centred(i) / rows.at(deviation, i);
    const Scalar scaled =
        tensor::cast(norm.scale.type, normalized) * broadcast_at(norm.scale, x.shape, i);
    return norm.bias ? scaled + broadcast_at(*norm.bias, x.shape, i) : scaled;
  });
  return {result, mean, factor};
}

namespace {

std::vector<int> softmax_axes(Node& node, const Tensor& x) {
  const int axis = normalize_axis(node.integer("axis", node.opset < 13 ? 1 : -1), x.rank());
  return axis_range(axis, node.opset < 13 ? x.rank() : axis + 1);
}

void softmax(Node& node) {
  const Tensor x = node.float_input(0);
  node.produce(softmax_along(node, x, softmax_axes(node, x)));
}

void log_softmax(Node& node) {
  const Tensor x = node.float_input(0);
  node.produce(log_softmax_along(node, x, softmax_axes(node, x)));
}

float read_epsilon(Node& node) { return node.real("epsilon", 1e-5F); }

/// Statistics are computed in the input's own type, which must be as wide as the one asked for.
DType read_stash_type(Node& node, const Tensor& x) {
  const DType type = node.type("stash_type", DType::f32);
  if (!is_real(type) || size_of(type) > size_of(x.type)) {
    unsupported("a stash_type of {} is not supported on {}", onnx_name(type), onnx_name(x.type));
  }
  return type;
}

template <bool centres>
void layer_normalization(Node& node) {
  const Tensor x = node.float_input(0);
  const DType stash_type = read_stash_type(node, x);
  LayerNorm norm{normalize_axis(node.integer("axis", -1), x.rank()), read_epsilon(node), centres,
                 centres ? node.input_like(1, x) : node.float_input(1)};
  if (centres && node.has_input(2)) norm.bias = node.input_like(2, x);
  const Normalized normalized = normalize_layer(node, x, norm);
  node.produce(normalized.result);
  if (centres) node.produce(cast_tensor(node, normalized.mean, stash_type));
  node.produce(cast_tensor(node, normalized.inverse_deviation, stash_type));
}

Tensor channel_parameter(Node& node, int position, const Expr& channels) {
  Tensor parameter = node.float_input(position);
  require_rank(parameter, 1, "each parameter");
  node.facts.require_equal(parameter.shape[0], channels, {"it has {} parameters for {} channels"});
  return parameter;
}

/// Normalises over the axes from 2 on, then scales and shifts by the parameters at `channel`.
Tensor normalize_instances(Node& node, const Tensor& x, const Expr& channels,
                           const std::function<Expr(const Indices&)>& channel) {
  const Tensor scale = channel_parameter(node, 1, channels);
  const Tensor bias = channel_parameter(node, 2, channels);
  const ReducedRows rows{node, x.shape, axis_range(2, x.rank())};
  const Tensor mean = rows.mean(x);
  const Tensor deviation = rows.deviation(rows.centred_squares(x, mean), read_epsilon(node));
  return node.builder.compute(x.shape, [&](const Indices& i) {
    const auto at = [&](const Tensor& p) { return tensor::cast(x.type, p.at({channel(i)})); };
    return (x.at(i) - rows.at(mean, i)) / rows.at(deviation, i) * at(scale) + at(bias);
  });
}

void instance_normalization(Node& node) {
  const Tensor x = node.float_input(0);
  require_least_rank(x, 2, "its input");
  node.produce(normalize_instances(node, x, x.shape[1], [](const Indices& i) { return i[1]; }));
}

void group_normalization(Node& node) {
  const Tensor x = node.float_input(0);
  require_least_rank(x, 2, "its input");
  read_stash_type(node, x);
  const int64_t groups = node.integer("num_groups");
  // Opset 21 changed the parameters from one for each group to one for each channel.
  node.produce(normalize_groups(node, x, groups, node.opset < 21));
}

/// With parameters for each element of a sample.
Tensor normalize_cells(Node& node, const Tensor& x) {
  require_least_rank(x, 1, "its input");
  std::vector<Tensor> operands{x};
  for (int position = 1; position <= 4; ++position)
    operands.push_back(shaped_input(node, position, part(x.shape, 1), "each parameter"));
  const Scalar epsilon = tensor::constant(x.type, read_epsilon(node));
  return map(node, operands, [&](const Scalars& v) {
    return (v[0] - v[3]) / unary(ScalarOp::sqrt, v[4] + epsilon) * v[1] + v[2];
  });
}

void batch_normalization(Node& node) {
  const float momentum = node.real("momentum", 0.9F);
  const bool is_training = node.opset < 14 ? node.output_count() > 1 : node.flag("training_mode");
  const Tensor x = node.float_input(0);
  if (!node.flag("spatial", true)) return node.produce(normalize_cells(node, x));
  require_least_rank(x, is_training ? 2 : 1, "its input");
  const Expr channels = x.rank() > 1 ? x.shape[1] : 1;
  const auto parameter = [&](int position) { return channel_parameter(node, position, channels); };
  Tensor mean = parameter(3);
  Tensor variance = parameter(4);
  if (is_training) {
    ReducedRows rows{node, x.shape, axis_range(1, x.rank())};
    rows.axes[0] = 0;
    const Tensor centre = rows.mean(x);
    const Tensor spread = map(node, rows.centred_squares(x, centre),
                              [&](const Scalar& sum) { return rows.average(sum); });
    mean = node.builder.reshape(centre, {channels});
    variance = node.builder.reshape(spread, {channels});
  }
  const auto at = [&](const Tensor& p, const Indices& i) { return tensor::cast(x.type, p.at(i)); };
  const Scalar epsilon = tensor::constant(x.type, read_epsilon(node));
  const Tensor deviation = node.builder.compute({channels}, [&](const Indices& i) {
    return unary(ScalarOp::sqrt, at(variance, i) + epsilon);
  });
  // Not folded into one scale and one shift, which would suffer from cancellation where the mean is
  // large.
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Indices channel{x.rank() > 1 ? i[1] : 0};
    return (x.at(i) - at(mean, channel)) / deviation.at(channel) * at(parameter(1), channel) +
           at(parameter(2), channel);
  }));
  if (!is_training) return;
  const auto running = [&](const Scalars& v) {
    return v[0] * number(v[0], momentum) +
           tensor::cast(v[0]->type, v[1]) * number(v[0], 1 - momentum);
  };
  node.produce(map(node, {parameter(3), mean}, running));
  node.produce(map(node, {parameter(4), variance}, running));
  if (node.opset >= 14) return;
  // What a gradient needs. The specification leaves open what saved_var is.
  node.produce(mean);
  node.produce(map(node, deviation, [](const Scalar& v) { return number(v, 1) / v; }));
}

void mean_variance_normalization(Node& node) {
  const Tensor x = node.float_input(0);
  std::vector<int64_t> axes = node.integers("axes");
  if (!node.has("axes") && !node.flag("across_channels")) axes = {0, 2, 3};
  const ReducedRows rows{node, x.shape,
                         axes.empty() ? axis_range(0, x.rank()) : normalize_axes(axes, x.rank())};
  const Tensor mean = rows.mean(x);
  if (!node.flag("normalize_variance", true)) {
    return node.produce(map(node, {x, mean}, [](const Scalars& v) { return v[0] - v[1]; }));
  }
  const float epsilon = node.real("epsilon", 1e-9F);
  const Tensor deviation = map(node, rows.centred_squares(x, mean), [&](const Scalar& sum) {
    return unary(ScalarOp::sqrt, rows.average(sum)) + number(sum, epsilon);
  });
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    return (x.at(i) - rows.at(mean, i)) / rows.at(deviation, i);
  }));
}

void lp_normalization(Node& node) {
  const Tensor x = node.float_input(0);
  const ReducedRows rows{node, x.shape, {normalize_axis(node.integer("axis", -1), x.rank())}};
  const int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) invalid("its p must be 1 or 2, not {}", order);
  Tensor norm = rows.reduce(Reducer::sum, [&](const Indices& i) {
    const Scalar value = x.at(i);
    return order == 1 ? unary(ScalarOp::abs, value) : value * value;
  });
  if (order == 2) norm = map(node, norm, [](const Scalar& s) { return unary(ScalarOp::sqrt, s); });
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar length = rows.at(norm, i);
    const Scalar zero = number(length, 0);
    return select(equal(length, zero), zero, x.at(i) / length);
  }));
}

void local_response_normalization(Node& node) {
  const Tensor x = node.float_input(0);
  require_least_rank(x, 2, "its input");
  const int64_t size = node.integer("size");
  if (size < 1) invalid("its size is {}", size);
  const double weight = node.real("alpha", 1e-4F) / static_cast<double>(size);
  const float beta = node.real("beta", 0.75F);
  const float bias = node.real("bias", 1);
  const Tensor squares =
      node.builder.reduce(x.shape, Reducer::sum, {size}, [&](const Indices& i, const Indices& r) {
        const Expr channel = i[1] + r[0] - (size - 1) / 2;
        const Scalar value =
            tensor::guarded_load(x.value, with(i, 1, channel), {channel, x.shape[1] - 1 - channel},
                                 tensor::constant(x.type, 0));
        return value * value;
      });
  node.produce(map(node, {x, squares}, [&](const Scalars& v) {
    const Scalar base = number(v[0], bias) + number(v[0], weight) * v[1];
    return v[0] / tensor::apply(ScalarOp::pow, {base, number(base, beta)});
  }));
}

}  // namespace

Tensor normalize_groups(Node& node, const Tensor& x, int64_t groups, bool per_group) {
  if (groups < 1) invalid("it has {} groups", groups);
  const Expr members = sym::floor_div(x.shape[1], groups);
  node.facts.require_equal(x.shape[1], members * groups,
                           {"its {} channels do not divide into {} groups", {x.shape[1], groups}});
  const Tensor grouped =
      node.builder.reshape(x, join({x.shape[0], groups, members}, part(x.shape, 2)));
  const Tensor result = normalize_instances(
      node, grouped, per_group ? groups : x.shape[1],
      [&](const Indices& i) { return per_group ? i[1] : i[1] * members + i[2]; });
  return node.builder.reshape(result, x.shape);
}

Operators normalization_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization<true>},
      {"LogSoftmax", log_softmax},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", layer_normalization<false>},
      {"SimplifiedLayerNormalization", layer_normalization<false>},
      {"Softmax", softmax},
  };
}

}  // namespace anyshape::onnx
