#pragma once

// Arithmetic on the elements of small tensors that are derived from shapes. Such an element is a
// Scalar with no load in it. An integer or bool is kept as a cast of one `index`, where it can be.

#include <optional>

#include "onnx/shapes/facts.h"
#include "tensor/scalar.h"

namespace anyshape::onnx {

/// As `tensor::make`, and also does integer and bool arithmetic in the symbolic algebra.
tensor::Scalar make_symbolic(tensor::ScalarNode node, Facts& facts);

/// The value of an integer or bool element. May require that a size fits a narrow type.
std::optional<sym::Expr> as_integer(const tensor::Scalar& element, Facts& facts);

/// The condition under which a value that is 0 or 1 is 1.
sym::Expr condition_of(const sym::Expr& truth);

/// The denominator is positive.
struct Fraction {
  sym::Expr numerator;
  sym::Expr denominator = 1;
};

/// The value of a float element, before the rounding of at most one, final, division. Requires that
/// the sizes in it are small enough for all other steps to be exact.
std::optional<Fraction> as_fraction(const tensor::Scalar& element, Facts& facts);

}  // namespace anyshape::onnx
