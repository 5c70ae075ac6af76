#pragma once

// The terms of matrix products and convolutions before they are summed, for operators that do the
// summing themselves.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

struct Products {
  Shape shape;
  /// The reduction (K) axes: a window's taps, if there are any, and then the inner dimension or the
  /// channels.
  Shape reduction;
  /// The product of two loads.
  std::function<Scalar(const Indices& outer, const Indices& inner)> term;

  Tensor sum(Node& node) const { return node.builder.reduce(shape, Reducer::sum, reduction, term); }
};

/// Those of MatMul.
Products matrix_products(Node& node, const Tensor& a, const Tensor& b);
/// Those of Conv, whose attributes this reads.
Products convolution_products(Node& node, const Tensor& x, const Tensor& weights);

}  // namespace anyshape::onnx
