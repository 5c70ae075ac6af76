#pragma once

#include <cstdint>
#include <span>

#include "tensor/scalar.h"

namespace anyshape::tensor {

/// The reference meaning of the operations from `cast` to `select`, on zero-extended bit patterns.
/// `operand_type` is that of the last operand.
uint64_t compute_bits(ScalarOp op, DType result_type, DType operand_type,
                      std::span<const uint64_t> operands);

double to_double(DType type, uint64_t bits);
/// As a cast to i64 does.
int64_t to_integer(DType type, uint64_t bits);

}  // namespace anyshape::tensor
