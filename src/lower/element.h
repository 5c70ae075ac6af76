#pragma once

// The innermost statements of a loop nest: their indices and their predicates.

#include <vector>

#include "kernel/kernel.h"
#include "lower/storage.h"

namespace anyshape::lower {

/// `element`, which is in terms of the stage's axes, at the cursor and with flat indices. A load
/// takes those of `predicates` without which it could leave its buffer.
tensor::Scalar element_at(const Cursor& cursor, const tensor::Scalar& element,
                          const std::vector<Storage>& storage,
                          const std::vector<Predicate>& predicates);

/// Stores `value` in the stage's element at the cursor.
kernel::Statement store_at(const Cursor& cursor, const Storage& storage, tensor::Scalar value,
                           tensor::Reducer reducer, const std::vector<Predicate>& predicates);

}  // namespace anyshape::lower
