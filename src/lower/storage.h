#pragma once

#include <optional>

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
  bool is_shared = false;  ///< In workgroup memory.

  /// For a private stage that threads share out: who keeps an element, and where. Both are in terms
  /// of the output axes, counted from `origin`.
  struct Spread {
    sym::Expr owner;
    sym::Expr slot;
    int64_t cluster = 1;  ///< The neighbouring threads that each have a copy. `owner` counts these.
  };
  std::optional<Spread> spread;
};

/// A buffer for the cursor's region of its stage, in the stage's axis order; and its number of
/// elements. Private memory leaves out what threads are bound to, and workgroup memory keeps it.
std::pair<Storage, sym::Expr> stage_storage(const Cursor& cursor, int buffer, MemorySpace space);

/// The place in its buffer of the element that is `indices` from the origin. Refuses one that is
/// in the private memory of another thread than the cursor's.
sym::Expr place_in(const Storage& storage, const tensor::Shape& indices, const Cursor& cursor);

}  // namespace anyshape::lower
