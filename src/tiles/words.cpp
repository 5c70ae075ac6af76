#include "tiles/words.h"

namespace anyshape::tiles {

using tensor::Scalar;
using tensor::ScalarOp;

Scalar word_constant(int64_t value) { return tensor::integer_constant(DType::i32, value); }

Scalar word_of(const std::vector<Scalar>& parts, int bits) {
  const Scalar mask = word_constant((1 << bits) - 1);
  Scalar word = word_constant(0);
  for (int part = 0; part < std::ssize(parts); ++part) {
    const Scalar low = tensor::apply(ScalarOp::bit_and, {parts[part], mask});
    word = word + tensor::apply(ScalarOp::shift_left, {low, word_constant(int64_t{part} * bits)});
  }
  return word;
}

}  // namespace anyshape::tiles
