#pragma once

// Small questions that passes ask of a scalar expression when they match its form.

#include "tensor/arithmetic.h"
#include "tensor/scalar.h"

namespace anyshape::tensor {

inline bool is_number(const Scalar& value, double number) {
  return value->op == ScalarOp::constant && to_double(value->type, value->bits) == number;
}

/// A load without guards, at indices that no data decides.
inline bool is_plain_load(const Scalar& value) {
  return value->op == ScalarOp::load && value->guards.empty() && value->operands.empty();
}

}  // namespace anyshape::tensor
