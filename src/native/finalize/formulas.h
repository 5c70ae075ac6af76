#pragma once

#include "native/finalize/value.h"
#include "tensor/scalar.h"

namespace anyshape::native::finalizer {

/// Emits scalar expressions of Tensor IR, so that a shader shares a model's maths functions.
class Formulas {
 public:
  explicit Formulas(const Code& code) : code_(code) {}

  /// Stands for `value` in an expression.
  tensor::Scalar input(Ir value, DType type);
  Ir emit(const tensor::Scalar& formula) const;

 private:
  const Code& code_;
  Parts inputs_;
};

/// From the bits of an f16 to an f32, and back from an f32 or an f64, with no call of a library on
/// any target.
Ir emit_widened_float16(const Code& code, Ir bits);
Ir emit_rounded_float16(const Code& code, Ir value);

}  // namespace anyshape::native::finalizer
