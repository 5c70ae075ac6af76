#pragma once

// The innermost statements of a loop nest: their indices and their predicates.

#include <vector>

#include "kernel/kernel.h"
#include "lower/cursor.h"

namespace anyshape::lower {

/// Where the elements of a stage or an input are, at some point in the kernel.
struct Storage {
  int buffer = -1;
  /// The index of the buffer's first element, and how far each axis can safely be read from there.
  tensor::Shape origin;
  tensor::Shape bounds;
  tensor::Shape strides;
  bool is_private = false;
};

/// A private buffer for `box` of a stage, in the stage's axis order; and its number of elements.
std::pair<Storage, sym::Expr> private_storage(const Cursor& cursor, int buffer);

/// The stage's body at the cursor, with flat indices. A load takes those of `predicates` without
/// which it could leave its buffer.
tensor::Scalar element_at(const Cursor& cursor, const std::vector<Storage>& storage,
                          const std::vector<Predicate>& predicates);

/// Stores `value` in the stage's element at the cursor.
kernel::Statement store_at(const Cursor& cursor, const Storage& storage, tensor::Scalar value,
                           tensor::Reducer reducer, const std::vector<Predicate>& predicates);

}  // namespace anyshape::lower
