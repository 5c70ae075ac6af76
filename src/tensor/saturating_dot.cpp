#include "tensor/saturating_dot.h"

#include <limits>

namespace anyshape::tensor {

Scalar saturating_dot(const SaturatingDot& words) {
  const auto integer = [](int64_t value) { return integer_constant(DType::i32, value); };
  const auto pair = [&](int64_t mask) {
    const Scalar bytes = apply(ScalarOp::bit_and, {words.signed_bytes, integer(mask)});
    const Scalar sum = apply(ScalarOp::dot4, {words.unsigned_bytes, bytes});
    const Scalar raised = apply(ScalarOp::max, {sum, integer(std::numeric_limits<int16_t>::min())});
    return apply(ScalarOp::min, {raised, integer(std::numeric_limits<int16_t>::max())});
  };
  return pair(0xFFFF) + pair(~int64_t{0xFFFF});
}

std::optional<SaturatingDot> match_saturating_dot(const Scalar& value) {
  Scalar node = value;
  for (const ScalarOp op : {ScalarOp::add, ScalarOp::min, ScalarOp::max}) {
    if (node->op != op) return std::nullopt;
    node = node->operands[0];
  }
  if (node->op != ScalarOp::dot4 || node->operands[1]->op != ScalarOp::bit_and) return std::nullopt;
  SaturatingDot words{node->operands[0], node->operands[1]->operands[0]};
  if (!same(value, saturating_dot(words))) return std::nullopt;
  return words;
}

}  // namespace anyshape::tensor
