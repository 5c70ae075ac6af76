#pragma once

// The terms of sums that tile operations compute. For an operation on words that is a `tile` node,
// which stands for one lane. It names its row of the table, so an emitter has nothing to recognise;
// all else takes the row's reference body for its meaning. For any other operation the term is the
// reference body itself.

#include <array>
#include <optional>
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

/// The a and b for which `term` is the reference body of `operation`, which is on elements or
/// fragments. They may be any expressions of its operand types, such as one that decodes a weight,
/// or words.
std::optional<std::array<Scalar, 2>> match_reference(const target::TileOperation& operation,
                                                     const Scalar& term);
/// How often `term` applies `operation`; 0 if it is no term of that. Around `tile` nodes a term may
/// have other arithmetic, such as the scaling of a block's sum.
int count_applications(const target::TileOperation& operation, const Scalar& term);
/// The row that a `tile` node in `term` names; or null.
const target::TileOperation* named_tile_operation(const Scalar& term);
/// Whether `term` applies any row of the table.
bool has_tile_operation(const Scalar& term);
/// The row with which a thread of `target` sums `term`, for which `has_tile_operation` holds: the
/// one that it names, or else the best on elements.
const target::TileOperation& thread_tile_operation(const Scalar& term,
                                                   const target::Target& target);

/// `root` with the reference body in place of each `tile` node.
Scalar expand_tiles(const Scalar& root);

}  // namespace anyshape::tensor
