#include "tensor/crossed_dot.h"

#include <vector>

namespace anyshape::tensor {

Scalar crossed_dot(const CrossedDot& words) {
  const auto term = [&](int part) {
    const auto field = [&](const Scalar& word, DType type) {
      const Scalar shift = integer_constant(DType::i32, int64_t{8} * size_of(type));
      const Scalar low = part == 0 ? word : apply(ScalarOp::shift_right, {word, shift});
      return cast(DType::i16, cast(type, low));
    };
    const auto sum = [&](const Scalar& halves, const Scalar& bytes) {
      return cast(DType::i32, field(halves, DType::i16) + field(bytes, DType::i8));
    };
    return sum(words.x, words.q) * sum(words.y, words.p);
  };
  return term(0) + term(1);
}

std::optional<CrossedDot> match_crossed_dot(const Scalar& value) {
  if (value->type != DType::i32 || value->op != ScalarOp::add ||
      value->operands[1]->op != ScalarOp::mul) {
    return std::nullopt;
  }
  std::vector<Scalar> shifted;
  visit(value->operands[1], [&](const Scalar& node) {
    if (node->op == ScalarOp::shift_right && node->type == DType::i32) {
      shifted.push_back(node->operands[0]);
    }
  });
  if (shifted.size() != 4) return std::nullopt;
  CrossedDot words{.x = shifted[0], .y = shifted[2], .p = shifted[3], .q = shifted[1]};
  if (!same(value, crossed_dot(words))) return std::nullopt;
  return words;
}

}  // namespace anyshape::tensor
