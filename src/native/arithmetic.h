#pragma once

#include <vector>

#include "native/builder.h"
#include "tensor/scalar.h"

namespace anyshape::native {

/// Emits an operation from `cast` to `select` whose last operand has `operand_type`. The maths
/// functions must have been expanded.
Ir emit_arithmetic(const Builder& builder, tensor::ScalarOp op, DType result_type,
                   DType operand_type, const std::vector<Ir>& operands);

Ir emit_combine(const Builder& builder, tensor::Reducer reducer, DType type, Ir a, Ir b);
/// Combines the lanes of `vector`, in a tree.
Ir emit_reduce_lanes(const Builder& builder, tensor::Reducer reducer, DType type, Ir vector);

}  // namespace anyshape::native
