// Random numbers are a hash of a seed, the number of the run and the element's position, so they
// are the same on every device. Without a seed, bits from the system stand for the first two.

#include <bit>
#include <numbers>

#include "base/mix.h"
#include "module/run_symbol.h"
#include "onnx/operators/math/reduce.h"

namespace anyshape::onnx {
namespace {

/// A bijection in which each bit of the argument changes about half of the result's: the finaliser
/// of MurmurHash3.
Scalar scramble(Scalar x) {
  const auto fold = [&](int shift) {
    x = tensor::apply(ScalarOp::bit_xor,
                      {x, tensor::apply(ScalarOp::shift_right, {x, number(x, shift)})});
  };
  fold(16);
  x = x * number(x, 0x85ebca6b);
  fold(13);
  x = x * number(x, 0xc2b2ae35);
  fold(16);
  return x;
}

class RandomGenerator {
 public:
  /// Without a seed, each node has a stream of its own.
  RandomGenerator(Node& node, std::optional<uint64_t> seed, Shape shape)
      : shape_(std::move(shape)), iterations_(node.builder.iterations()) {
    if (seed) {
      key_ = mix(1, *seed);
      iterations_.push_back(node.builder.run_number());
      return;
    }
    key_ = mix(2, node.builder.next_random_stream());
    // In two words, each of which fits a GPU's 32-bit index arithmetic.
    const Expr entropy = node.builder.run_entropy();
    iterations_.push_back(sym::mod(entropy, module::run_period));
    iterations_.push_back(sym::floor_div(entropy, module::run_period));
  }

  /// Strictly between 0 and 1. An element may take several numbers, each from its own `stream`.
  Scalar uniform(const Indices& i, int stream = 0) const {
    const Scalar position =
        tensor::index_value(tensor::linear_index(i, tensor::row_major_strides(shape_)));
    const uint64_t key = mix(mix(key_, stream), 0);
    const Scalar high = tensor::apply(ScalarOp::shift_right, {position, number(position, 32)});
    Scalar state = tensor::cast(DType::u32, position);
    state = scramble(state + tensor::constant_bits(DType::u32, key & 0xffffffffU));
    state = scramble(state + tensor::constant_bits(DType::u32, key >> 32U) +
                     tensor::cast(DType::u32, high));
    for (const Expr& iteration : iterations_)
      state = scramble(state + size_as(DType::u32, iteration));
    const Scalar steps =
        tensor::cast(DType::f32, tensor::apply(ScalarOp::shift_right, {state, number(state, 9)}));
    return (steps + number(steps, 0.5)) * number(steps, 0x1p-23);
  }

 private:
  Shape shape_;
  Indices iterations_;
  uint64_t key_;
};

RandomGenerator generator_for(Node& node, const Shape& shape) {
  if (!node.has("seed")) return {node, std::nullopt, shape};
  return {node, std::bit_cast<uint32_t>(node.real("seed")), shape};
}

struct RandomOutput {
  Shape shape;
  DType type;
};

RandomOutput from_attributes(Node& node) {
  Shape shape;
  for (const int64_t extent : node.integers("shape")) {
    if (extent < 0) invalid("its shape has a size of {}", extent);
    shape.emplace_back(extent);
  }
  return {shape, node.type("dtype", DType::f32)};
}

RandomOutput like_input(Node& node) {
  const Tensor x = node.input(0);
  return {x.shape, node.type("dtype", x.type)};
}

template <RandomOutput (*describe)(Node&)>
void random_uniform(Node& node) {
  const RandomOutput result = describe(node);
  const RandomGenerator generator = generator_for(node, result.shape);
  const double low = node.real("low", 0);
  const double high = node.real("high", 1);
  node.produce(node.builder.compute(result.shape, [&](const Indices& i) {
    const Scalar unit = generator.uniform(i);
    return tensor::cast(result.type, unit * number(unit, high - low) + number(unit, low));
  }));
}

/// By Box and Muller's transform.
template <RandomOutput (*describe)(Node&)>
void random_normal(Node& node) {
  const RandomOutput result = describe(node);
  const RandomGenerator generator = generator_for(node, result.shape);
  const auto c = [](double value) { return tensor::constant(DType::f32, value); };
  const Scalar mean = c(node.real("mean", 0));
  const Scalar scale = c(node.real("scale", 1));
  node.produce(node.builder.compute(result.shape, [&](const Indices& i) {
    const Scalar radius = unary(ScalarOp::sqrt, c(-2) * unary(ScalarOp::log, generator.uniform(i)));
    const Scalar direction = unary(ScalarOp::cos, c(std::numbers::pi) * generator.uniform(i, 1));
    return tensor::cast(result.type, radius * direction * scale + mean);
  }));
}

void bernoulli(Node& node) {
  const Tensor chances = node.float_input(0);
  const RandomGenerator generator = generator_for(node, chances.shape);
  const DType type = node.type("dtype", chances.type);
  node.produce(node.builder.compute(chances.shape, [&](const Indices& i) {
    return tensor::cast(type,
                        less(tensor::cast(chances.type, generator.uniform(i)), chances.at(i)));
  }));
}

/// The class whose logit is greatest once each has had Gumbel noise added.
void multinomial(Node& node) {
  const Tensor logits = node.float_input(0);
  require_rank(logits, 2, "its input");
  node.facts.require(logits.shape[1] - 1, {"it has {} classes", {logits.shape[1]}});
  const int64_t samples = node.integer("sample_size", 1);
  if (samples < 0) invalid("its sample_size is {}", samples);
  const Shape shape{logits.shape[0], samples, logits.shape[1]};
  const RandomGenerator generator = generator_for(node, shape);
  const Tensor noisy = node.builder.compute(shape, [&](const Indices& i) {
    const Scalar wait = unary(ScalarOp::neg, unary(ScalarOp::log, generator.uniform(i)));
    return logits.at({i[0], i[2]}) - tensor::cast(logits.type, unary(ScalarOp::log, wait));
  });
  const DType type = node.type("dtype", DType::i32);
  node.produce(map(node, find_extreme(node, noisy, 2, Reducer::max, false, false),
                   [&](const Scalar& position) { return tensor::cast(type, position); }));
}

void dropout(Node& node) {
  node.ignore("ratio");
  const Tensor x = node.input(0);
  node.ignore("seed");
  const Scalar yes = tensor::constant(DType::boolean, 1);
  const auto operand = [&](int position, DType type, double otherwise) {
    if (!node.has_input(position)) return tensor::constant(type, otherwise);
    return tensor::cast(type, only_element(node, node.input(position), "its ratio and its mode"));
  };
  const Scalar zero = tensor::constant(DType::f32, 0);
  const Scalar ratio = select(operand(2, DType::boolean, 0), operand(1, DType::f32, 0.5), zero);
  const bool keeps_all = tensor::same(ratio, zero);
  std::optional<RandomGenerator> generator;
  if (!keeps_all) {
    generator.emplace(
        node, node.has("seed") ? std::optional<uint64_t>(node.integer("seed")) : std::nullopt,
        x.shape);
  }
  const auto is_kept = [&](const Indices& i) {
    return keeps_all ? yes : less_equal(ratio, generator->uniform(i));
  };
  node.produce(keeps_all ? x : node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar value = x.at(i) / tensor::cast(x.type, number(ratio, 1) - ratio);
    return select(is_kept(i), value, number(value, 0));
  }));
  if (node.output_count() < 2) return;
  const DType mask_type = node.opset < 10 ? x.type : DType::boolean;
  node.produce(node.builder.compute(
      x.shape, [&](const Indices& i) { return tensor::cast(mask_type, is_kept(i)); }));
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", random_normal<from_attributes>},
      {"RandomNormalLike", random_normal<like_input>},
      {"RandomUniform", random_uniform<from_attributes>},
      {"RandomUniformLike", random_uniform<like_input>},
  };
}

}  // namespace anyshape::onnx
