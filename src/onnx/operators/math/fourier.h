#pragma once

#include "onnx/operators/common.h"

namespace anyshape::onnx {

struct Phasor {
  Scalar cosine;
  Scalar sine;
};

/// At `step` / `period` of a full turn. Quarter turns are taken out in integers, so they are exact.
Phasor phasor(DType type, const Expr& step, const Expr& period);

/// The first `bins` sums along the last axis but one of `x`, whose last axis is the real part and
/// perhaps the imaginary part. `direction` is the sign of the exponent.
Tensor fourier_transform(Node& node, const Tensor& x, const Expr& bins, int direction);

}  // namespace anyshape::onnx
