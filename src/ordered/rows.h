#pragma once

#include "lower/recipe.h"
#include "tensor/function.h"

namespace anyshape::ordered {

using sym::Expr;
using tensor::Reducer;
using tensor::Scalar;
using tensor::Shape;

/// The indices of one row.
using Row = std::vector<Expr>;

/// The independent sequences that an operation works on.
struct Rows {
  Shape shape;  ///< From the outermost in memory.
  Expr length;
  /// Whether neighbours in memory belong to neighbouring rows, rather than to the same one.
  bool are_interleaved = false;

  Expr count() const { return sym::product(shape); }
};

/// Where the elements of some rows lie.
struct Strided {
  lower::Operand operand;
  DType type = DType::f32;
  Shape strides;
  Expr step;

  Expr index(const Row& row, const Expr& position) const {
    return tensor::linear_index(row, strides) + position * step;
  }
};

/// A recipe under construction.
struct Work {
  lower::Recipe recipe;
  int inputs = 0;
  bool is_gpu = false;

  /// Room for `rows`, each in one piece, that exists only where `condition` ≥ 0.
  Strided add_scratch(DType type, const Rows& rows, const Expr& condition = 0);
};

/// For use as a divisor, since the host evaluates sizes even for a launch that does not run.
inline Expr positive(const Expr& size) { return sym::max(size, 1); }

}  // namespace anyshape::ordered
