#pragma once

// A `tile` node is one lane of a tile operation on words. It names its row of the table, so an
// emitter has nothing to recognise; all else takes the row's reference body for its meaning.

#include <span>
#include <vector>

#include "target/tile_operations.h"
#include "tensor/scalar.h"

namespace anyshape::tensor {

/// The sum of one or more applications of `operation`, which is a row of the table. Each takes its
/// words of a from `operands`, and then those of b.
Scalar tile(const target::TileOperation& operation, std::vector<Scalar> operands);
/// The same in plain operations. This takes any row.
Scalar reference_body(const target::TileOperation& operation, std::span<const Scalar> operands);
/// Whether `tile` takes these.
bool are_tile_operands(const target::TileOperation& operation, std::span<const Scalar> operands);

const target::TileOperation& tile_operation_of(const ScalarNode& node);
/// The number of applications that `node` sums.
int applications_of(const ScalarNode& node);

/// `root` with the reference body in place of each `tile` node.
Scalar expand_tiles(const Scalar& root);

}  // namespace anyshape::tensor
