#pragma once

#include "spirv/builder.h"
#include "tensor/scalar.h"

namespace anyshape::spirv {

/// An operation from `cast` to `select`, maths functions aside, as tensor/arithmetic.h defines it.
/// `operand_type` is that of the last operand.
Id emit_arithmetic(Builder& builder, tensor::ScalarOp op, DType result_type, DType operand_type,
                   const Words& operands);
Id emit_cast(Builder& builder, DType to, DType from, Id value);
Id emit_combine(Builder& builder, tensor::Reducer reducer, DType type, Id a, Id b);

}  // namespace anyshape::spirv
