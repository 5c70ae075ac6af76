#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/bytes.h"

namespace anyshape {

inline constexpr size_t piece_bytes = size_t{2} << 20U;

/// Calls `visit(block, offset, piece)` for each piece of each of `blocks`, on several threads if
/// there is much to read, and then releases the pages of large pieces. `visit` must not throw.
void read_in_pieces(std::span<const Bytes> blocks,
                    const std::function<void(size_t, size_t, const Bytes&)>& visit);

}  // namespace anyshape
