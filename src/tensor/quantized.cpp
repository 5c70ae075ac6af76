#include "tensor/quantized.h"

#include <algorithm>

namespace anyshape::tensor {

bool dequantizes_weights(const Function& function, const Op& op) {
  // Anything smaller is a table of a few values, which import may need to know.
  constexpr int64_t least_weights = 256;
  const auto is_bytes = [&](Value operand) {
    const Op& source = function[operand];
    return (source.type == DType::i8 || source.type == DType::u8) && source.shape == op.shape;
  };
  return op.kind == OpKind::compute && op.type == DType::f32 && op.rank() >= 2 &&
         sym::product(op.shape).range().min >= least_weights &&
         std::ranges::any_of(op.operands, is_bytes);
}

}  // namespace anyshape::tensor
