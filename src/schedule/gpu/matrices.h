#pragma once

// Contractions on cooperative matrices.

#include <vector>

#include "schedule/gpu/families.h"
#include "target/tile_operations.h"
#include "target/tuning/gpu_matrices.h"

namespace anyshape::schedule::gpu {

/// The row of the table that takes the term of `product` as fragments of two loads; or null.
const target::TileOperation* find_matrix_operation(const tensor::Op& product,
                                                   const target::Target& target);

/// The `matrices` configurations of a group that `schedule_contraction` would take, from those of
/// `tiles` that suit it. The last has no condition. There are none unless a row of the
/// table takes the operands as fragments, and the result has enough rows and columns.
std::vector<Configuration> matrix_candidates(
    const tensor::Function& group, const target::Target& target,
    std::span<const tuning::MatrixTile> tiles = tuning::matrix_tiles);
Schedule schedule_matrices(tensor::Function group, const Configuration& configuration,
                           const target::Target& target);

/// Has the workgroup fetch a stage that is an operand of matrices, in vectors along the axis on
/// which its source runs. Its tile is `length` long on `axis`, and `tile_k` on its last axis.
void fetch_matrix_operand(Schedule& schedule, tensor::Value stage, int axis, int64_t length,
                          int64_t tile_k, const target::Target& target);
/// Lays that stage out accordingly. Comes before the Schedule.
void orient_matrix_operand(tensor::Function& group, tensor::Value stage, int axis);
/// Has the threads store a tile of the result, which they read from sums in workgroup memory, in
/// vectors along its rows. `width` is a power of two.
void share_matrix_results(Schedule& schedule, Loop rows, Loop columns, int64_t height,
                          int64_t width);

}  // namespace anyshape::schedule::gpu
