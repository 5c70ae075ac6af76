// Element-wise arithmetic, comparison and logic.

#include <cmath>
#include <limits>

#include "onnx/operators/common.h"

namespace anyshape::onnx {
namespace {

/// The element types that an operator takes.
enum class Types { any, numbers, integers, booleans };

Tensor first_input(Node& node, Types types) {
  Tensor x = node.input(0);
  const bool is_bool = x.type == DType::boolean;
  const bool fits = types == Types::any || (types == Types::booleans) == is_bool;
  if (!fits || (types == Types::integers && is_float(x.type))) {
    invalid("it is not defined on {}", onnx_name(x.type));
  }
  return x;
}

std::vector<Tensor> operands_of(Node& node, Types types) {
  std::vector<Tensor> operands{first_input(node, types)};
  for (int i = 1; i < node.input_count(); ++i) operands.push_back(node.input_like(i, operands[0]));
  return operands;
}

void produce_binary(Node& node, Types types,
                    const std::function<Scalar(const Scalar&, const Scalar&)>& function) {
  if (node.input_count() != 2) invalid("it must have 2 inputs, not {}", node.input_count());
  node.produce(
      map(node, operands_of(node, types), [&](const Scalars& x) { return function(x[0], x[1]); }));
}

template <ScalarOp op, Types types = Types::numbers>
void of_one(Node& node) {
  node.produce(map(node, first_input(node, types), [](const Scalar& x) { return unary(op, x); }));
}

template <ScalarOp op, Types types = Types::numbers>
void of_two(Node& node) {
  produce_binary(node, types,
                 [](const Scalar& a, const Scalar& b) { return tensor::apply(op, {a, b}); });
}

template <ScalarOp op>
void mirrored(Node& node) {
  produce_binary(node, Types::numbers,
                 [](const Scalar& a, const Scalar& b) { return tensor::apply(op, {b, a}); });
}

Scalar fold(ScalarOp op, const Scalars& operands) {
  Scalar result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = tensor::apply(op, {result, operands[i]});
  return result;
}

/// Combines the inputs in groups until only a few operands are left, so that no body is deep.
std::vector<Tensor> few_inputs(Node& node, ScalarOp op) {
  constexpr size_t most_operands = 32;
  std::vector<Tensor> operands;
  for (const Tensor& input : operands_of(node, Types::numbers)) {
    if (operands.size() == most_operands) {
      operands = {map(node, operands, [&](const Scalars& x) { return fold(op, x); })};
    }
    operands.push_back(input);
  }
  return operands;
}

template <ScalarOp op>
void of_many(Node& node) {
  node.produce(map(node, few_inputs(node, op), [](const Scalars& x) { return fold(op, x); }));
}

void mean(Node& node) {
  node.produce(map(node, few_inputs(node, ScalarOp::add), [&](const Scalars& x) {
    return fold(ScalarOp::add, x) / number(x[0], node.input_count());
  }));
}

void relu(Node& node) {
  node.produce(map(node, first_input(node, Types::numbers),
                   [](const Scalar& x) { return maximum(x, number(x, 0)); }));
}

void parametric_relu(Node& node) {
  const Tensor x = first_input(node, Types::numbers);
  const Tensor slope = node.input_like(1, x);
  require_broadcast_to(node.facts, slope.shape, x.shape);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar value = x.at(i);
    return select(is_negative(value), value * broadcast_at(slope, x.shape, i), value);
  }));
}

void sign(Node& node) {
  node.produce(map(node, first_input(node, Types::numbers), [](const Scalar& x) {
    return select(less(number(x, 0), x), number(x, 1), select(is_negative(x), number(x, -1), x));
  }));
}

void clip(Node& node) {
  const Tensor x = first_input(node, Types::numbers);
  const auto bound = [&](int position, std::string_view name) -> Scalar {
    if (node.opset < 11) {
      constexpr float most = std::numeric_limits<float>::max();
      return tensor::constant(x.type, node.real(name, position == 1 ? -most : most));
    }
    if (!node.has_input(position)) return nullptr;
    return only_element(node, node.input_like(position, x), "each bound");
  };
  const Scalar low = bound(1, "min");
  const Scalar high = bound(2, "max");
  node.produce(map(node, x, [&](const Scalar& value) {
    const Scalar raised = low != nullptr ? maximum(value, low) : value;
    return high != nullptr ? minimum(raised, high) : raised;
  }));
}

void where(Node& node) {
  const Tensor condition = first_input(node, Types::booleans);
  const Tensor then = node.input(1);
  node.produce(map(node, {condition, then, node.input_like(2, then)},
                   [](const Scalars& x) { return select(x[0], x[1], x[2]); }));
}

void bit_shift(Node& node) {
  const std::string_view direction = node.text("direction");
  if (direction != "LEFT" && direction != "RIGHT") invalid("'{}' is not a direction", direction);
  const ScalarOp op = direction == "LEFT" ? ScalarOp::shift_left : ScalarOp::shift_right;
  produce_binary(node, Types::integers, [&](const Scalar& x, const Scalar& count) {
    const Scalar fits = both(less_equal(number(count, 0), count),
                             less(count, number(count, 8.0 * size_of(x->type))));
    const bool extends_sign = op == ScalarOp::shift_right && is_signed_integer(x->type);
    const Scalar fill =
        extends_sign ? select(is_negative(x), number(x, -1), number(x, 0)) : number(x, 0);
    return select(fits, tensor::apply(op, {x, count}), fill);
  });
}

Scalar whole_power(const Scalar& base, int exponent) {
  if (exponent < 0) return number(base, 1) / whole_power(base, -exponent);
  if (exponent == 0) return number(base, 1);
  const Scalar half = whole_power(base, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * base;
}

/// By squaring. A negative exponent gives the truncated reciprocal.
Scalar integer_power(const Scalar& base, const Scalar& exponent) {
  const auto has_bit = [](const Scalar& value, int bit) {
    const Scalar mask = number(value, 1 << bit);
    return equal(tensor::apply(ScalarOp::bit_and, {value, mask}), mask);
  };
  // From 64 on, only the bases 0, 1 and −1 do not overflow, and for them only parity counts.
  const Scalar large = select(has_bit(exponent, 0), number(exponent, 63), number(exponent, 62));
  const Scalar is_small = both(less_equal(number(exponent, 0), exponent), less(exponent, large));
  const Scalar small = select(is_small, exponent, large);
  Scalar result = number(base, 1);
  Scalar square = base;
  for (int bit = 0; bit < 6; ++bit) {
    result = select(has_bit(small, bit), result * square, result);
    square = square * square;
  }
  const Scalar is_unit = equal(unary(ScalarOp::abs, base), number(base, 1));
  return select(is_negative(exponent), select(is_unit, result, number(base, 0)), result);
}

Scalar general_power(const Scalar& base, const Scalar& exponent) {
  if (is_float(base->type)) {
    return tensor::apply(ScalarOp::pow, {base, tensor::cast(base->type, exponent)});
  }
  Scalar exact = integer_power(base, tensor::cast(DType::i64, exponent));
  if (!is_float(exponent->type)) return exact;
  const Scalar rounded = general_power(tensor::cast(DType::f32, base), exponent);
  const Scalar is_whole = equal(unary(ScalarOp::floor, exponent), exponent);
  return select(is_whole, exact, tensor::cast(base->type, rounded));
}

void power(Node& node) {
  const Tensor base = first_input(node, Types::numbers);
  const Tensor exponent = node.input(1);
  const double known = node.known_number(exponent).value_or(std::nan(""));
  const bool is_real = is_float(base.type);
  node.produce(map(node, {base, exponent}, [&](const Scalars& x) {
    // A more negative power would overflow before its reciprocal is taken.
    if (known == std::floor(known) && known >= (is_real ? -2 : 0) && known <= 8) {
      return whole_power(x[0], static_cast<int>(known));
    }
    if (is_real && known == 0.5) return unary(ScalarOp::sqrt, x[0]);
    if (is_real && known == -0.5) return number(x[0], 1) / unary(ScalarOp::sqrt, x[0]);
    return general_power(x[0], x[1]);
  }));
}

}  // namespace

Operators arithmetic_operators() {
  return {
      {"Abs", of_one<ScalarOp::abs>},
      {"Add", of_two<ScalarOp::add>},
      {"And", of_two<ScalarOp::bit_and, Types::booleans>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", of_two<ScalarOp::bit_and, Types::integers>},
      {"BitwiseNot", of_one<ScalarOp::bit_not, Types::integers>},
      {"BitwiseOr", of_two<ScalarOp::bit_or, Types::integers>},
      {"BitwiseXor", of_two<ScalarOp::bit_xor, Types::integers>},
      {"Clip", clip},
      {"Div", of_two<ScalarOp::div>},
      {"Equal", of_two<ScalarOp::equal, Types::any>},
      {"Greater", mirrored<ScalarOp::less>},
      {"GreaterOrEqual", mirrored<ScalarOp::less_equal>},
      {"Less", of_two<ScalarOp::less>},
      {"LessOrEqual", of_two<ScalarOp::less_equal>},
      {"Max", of_many<ScalarOp::max>},
      {"Mean", mean},
      {"Min", of_many<ScalarOp::min>},
      {"Mul", of_two<ScalarOp::mul>},
      {"Neg", of_one<ScalarOp::neg>},
      {"Not", of_one<ScalarOp::bit_not, Types::booleans>},
      {"Or", of_two<ScalarOp::bit_or, Types::booleans>},
      {"PRelu", parametric_relu},
      {"Pow", power},
      {"Relu", relu},
      {"Sign", sign},
      {"Sub", of_two<ScalarOp::sub>},
      {"Sum", of_many<ScalarOp::add>},
      {"Where", where},
      {"Xor", of_two<ScalarOp::bit_xor, Types::booleans>},
  };
}

}  // namespace anyshape::onnx
