#include "kernel/math/quantization.h"

#include <optional>

#include "tensor/patterns.h"

namespace anyshape::kernel {

using tensor::apply;
using tensor::cast;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

Scalar number(double value) { return tensor::constant(DType::f32, value); }

// Floats from 2²³ to 2²⁴ are whole numbers, which lie in their low bits.
Scalar bias() { return number(0x1.8p23); }

bool is_byte(DType type) { return type == DType::u8 || type == DType::i8; }

// The operand of a cast to `type`, or null.
Scalar before_cast(DType type, const Scalar& value) {
  return value && value->op == ScalarOp::cast && value->type == type ? value->operands[0] : nullptr;
}

struct Quantization {
  Scalar biased;      ///< The result less its zero point, plus `bias`.
  Scalar zero_point;  ///< An i32.

  Scalar integer() const {
    return tensor::bitcast(DType::i32, biased) + (zero_point - tensor::bitcast(DType::i32, bias()));
  }
};

std::optional<Quantization> match_quantization(const Scalar& value) {
  const Scalar sum = value && is_byte(value->type) ? before_cast(value->type, value) : nullptr;
  if (!sum || sum->type != DType::f32 || sum->op != ScalarOp::add ||
      sum->operands[0]->op != ScalarOp::round) {
    return std::nullopt;
  }
  const Scalar& zero = sum->operands[1];
  const Scalar byte =
      zero->op == ScalarOp::constant ? cast(value->type, zero) : before_cast(DType::f32, zero);
  if (!byte || byte->type != value->type || !tensor::same(cast(DType::f32, byte), zero)) {
    return std::nullopt;
  }
  const double least = value->type == DType::u8 ? 0 : -128;
  const Scalar lower = number(least) - zero;
  const Scalar upper = number(least + 255) - zero;
  Scalar x = sum->operands[0]->operands[0];
  // A NaN gives 0. The lower bound takes it in, which is enough if that stands for 0.
  if (least != 0) x = tensor::select(apply(ScalarOp::equal, {x, x}), x, number(0) - zero);
  x = tensor::select(apply(ScalarOp::less, {lower, x}), x, lower);
  x = tensor::select(apply(ScalarOp::less, {x, upper}), x, upper);
  return Quantization{x + bias(), cast(DType::i32, byte)};
}

Scalar shorten_dequantized(const Scalar& value) {
  Scalar centred = before_cast(DType::f32, value);
  if (!centred) return value;
  Scalar zero_point = tensor::constant(DType::i32, 0);
  if (centred->op == ScalarOp::sub) {
    zero_point = centred->operands[1];
    centred = Scalar(centred->operands[0]);
  }
  const auto found = match_quantization(before_cast(DType::i32, centred));
  return found && tensor::same(found->zero_point, zero_point) ? found->biased - bias() : value;
}

Scalar shorten_widened(const Scalar& value) {
  const auto found = match_quantization(before_cast(DType::i32, value));
  return found ? found->integer() : value;
}

Scalar shorten_byte(const Scalar& value) {
  const auto found = match_quantization(value);
  return found ? cast(value->type, found->integer()) : value;
}

}  // namespace

Scalar shorten_quantization(const Scalar& value) {
  bool rounds = false;
  tensor::visit(value, [&](const Scalar& node) { rounds = rounds || node->op == ScalarOp::round; });
  if (!rounds) return value;
  Scalar result = value;
  // Each of these patterns holds the next.
  for (const auto shorten : {shorten_dequantized, shorten_widened, shorten_byte}) {
    result = tensor::rewrite(
        result, [&](tensor::ScalarNode node) { return shorten(tensor::make(std::move(node))); });
  }
  return tensor::rewrite(result, tensor::make);
}

void shorten_quantization(Kernel& kernel) {
  visit(kernel.body, [](Statement& statement) {
    if (statement.stored) statement.stored = shorten_quantization(statement.stored);
  });
}

}  // namespace anyshape::kernel
