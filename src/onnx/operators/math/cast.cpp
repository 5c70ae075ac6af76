// Conversion between element types.

#include "onnx/operators/math/cast.h"

#include "base/narrow.h"
#include "onnx/operators/text/strings.h"
#include "tensor/narrow.h"

namespace anyshape::onnx {
namespace {

/// A power of two, from the magnitude of `value`. The least is 2^−127, which as an f32 is a
/// denormal, so this works on the bits.
Scalar to_exponent(const Scalar& value, std::string_view mode, bool saturates) {
  constexpr int32_t least = 0x00400000;
  constexpr int32_t most = 0x7F000000;
  constexpr int32_t infinity = 0x7F800000;
  const auto integer = [](int32_t bits) { return tensor::integer_constant(DType::i32, bits); };
  const Scalar bits =
      both(tensor::bitcast(DType::i32, tensor::cast(DType::f32, value)), integer(0x7FFFFFFF));
  const Scalar bounded = minimum(maximum(bits, integer(least)), integer(most));
  // An exponent takes 2 × `least` bit patterns, but the first only half as many.
  const Scalar is_first = less(bounded, integer(2 * least));
  Scalar rounded = bounded;
  if (mode == "up") {
    rounded = bounded + select(is_first, integer(least - 1), integer(2 * least - 1));
  } else if (mode == "nearest") {
    rounded = bounded + select(is_first, integer(least / 2), integer(least));
  } else if (mode != "down") {
    invalid("'{}' is not a rounding mode", mode);
  }
  const Scalar fits = saturates ? less_equal(bits, integer(infinity)) : equal(bits, bounded);
  return tensor::cast(DType::f8e8m0,
                      tensor::bitcast(DType::f32, select(fits, rounded, integer(infinity))));
}

void convert(Node& node, DType type) {
  const bool saturates = node.flag("saturate", true);
  const std::string_view mode = node.text("round_mode", "up");
  const Tensor x = node.input(0);
  if (x.type == type) return node.produce(x);
  if (x.type == DType::string || type == DType::string) {
    return node.produce(convert_strings(node, x, type));
  }
  node.produce(map(node, x, [&](const Scalar& value) {
    if (type == DType::f8e8m0) return to_exponent(value, mode, saturates);
    const bool is_float8 = is_real(type) && bit_width(type) == 8;
    return is_float8 && saturates ? saturating_cast(type, value) : tensor::cast(type, value);
  }));
}

void cast(Node& node) { convert(node, node.type("to")); }

void cast_like(Node& node) { convert(node, node.input(1).type); }

void bit_cast(Node& node) {
  const Tensor x = node.input(0);
  const DType type = node.type("to");
  if (x.type == DType::string || type == DType::string) invalid("strings have no bits to cast");
  if (bit_width(type) != bit_width(x.type)) {
    invalid("{} and {} differ in size", onnx_name(x.type), onnx_name(type));
  }
  node.produce(map(node, x, [&](const Scalar& value) {
    if (type == DType::boolean) return tensor::cast(type, tensor::bitcast(DType::u8, value));
    return tensor::bitcast(type, x.type == DType::boolean ? tensor::cast(DType::u8, value) : value);
  }));
}

/// The least and the largest finite value of a narrow type.
std::pair<double, double> range_of(DType type) {
  if (const auto format = float_format(type)) {
    const double largest = tensor::decode_narrow(type, format->largest());
    return {-largest, largest};
  }
  const int values = 1 << bit_width(type);
  const int least = is_signed_integer(wide_type(type)) ? -values / 2 : 0;
  return {least, least + values - 1};
}

}  // namespace

Tensor cast_tensor(Node& node, const Tensor& operand, DType type) {
  if (operand.type == type) return operand;
  if (operand.type == DType::string || type == DType::string) {
    invalid("it cannot take {} for {}", onnx_name(operand.type), onnx_name(type));
  }
  return map(node, operand, [&](const Scalar& value) { return tensor::cast(type, value); });
}

Scalar saturating_cast(DType type, const Scalar& value) {
  const Scalar x = is_float(value->type) ? value : tensor::cast(DType::f32, value);
  const auto [least, largest] = range_of(type);
  return tensor::cast(type, minimum(maximum(x, number(x, least)), number(x, largest)));
}

Operators cast_operators() {
  return {{"BitCast", bit_cast}, {"Cast", cast}, {"CastLike", cast_like}};
}

}  // namespace anyshape::onnx
