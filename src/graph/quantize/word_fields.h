#pragma once

// Unsigned fields of 4 or 8 bits side by side in an i32, and how a GPU decodes them.

#include "tensor/scalar.h"

namespace anyshape::graph {

struct WordField {
  tensor::Scalar word;
  int bits = 4;
  /// Counts the fields of consecutive words. The first of a word is lowest.
  sym::Expr number;
};

/// The field as an i32.
tensor::Scalar extract(const WordField& field);

/// Exactly the f32 of `field` − `zero_point`, an i32 of at most 20 bits. Each field takes one bit
/// operation and one subtraction, and no conversion, which a GPU runs at a fraction of their rate.
tensor::Scalar centred_float(const WordField& field, const tensor::Scalar& zero_point);

}  // namespace anyshape::graph
