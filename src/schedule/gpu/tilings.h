#pragma once

// Which kernels a contraction gets, and at which sizes each runs.

#include <vector>

#include "tensor/function.h"

namespace anyshape::schedule::gpu {

inline constexpr int64_t usual_tile_rows = 64;
/// The steps of the reduction that a tile brings into workgroup memory at a time.
inline constexpr int64_t tile_steps = 16;
/// The most threads that share the steps of one result of a few rows.
inline constexpr int64_t most_step_lanes = 32;

struct Tiling {
  enum class Kind {
    reduction,  ///< As any other reduction.
    few_rows,   ///< See `schedule_few_rows`.
    tiles,      ///< See `schedule_contraction`.
    split,      ///< Tiles for each of `pieces` runs of the steps, and a kernel that adds those.
  };
  Kind kind = Kind::tiles;
  int64_t rows = usual_tile_rows;  ///< Of a workgroup.
  sym::Expr condition;             ///< It is wanted where this is ≥ 0.
  int64_t pieces = 1;
};

/// For the one contraction of `group`. A run takes the first that is wanted; the last always is.
/// If ANYSHAPE_GPU_TILES names one of them, that one is taken at every size.
std::vector<Tiling> tilings_for(const tensor::Function& group, tensor::Value stage);

}  // namespace anyshape::schedule::gpu
