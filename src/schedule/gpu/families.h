#pragma once

#include "schedule/family.h"

namespace anyshape::schedule::gpu {

/// The kernels, of schedule/gpu/kernels.h, that a configuration uses.
enum class Method {
  map,
  transpose,
  plain,    ///< A thread for each element of any one stage.
  stencil,  ///< A thread for each output of a reduction.
  columns,  ///< A few threads for each.
  /// A workgroup for each row, which has to fit its memory. So this method alone is not right
  /// beyond its condition.
  rows,
  few_rows,
  tiles,
  matrices,        ///< Tiles on cooperative matrices.
  split_k,         ///< A kernel for the partial results of `pieces`, and one that combines them.
  unpacked,        ///< Contractions are scheduled as any other reductions.
  decode,          ///< Attention of a few queries, in pieces of `tile_k` keys.
  online_softmax,  ///< Attention that stores no scores.
  softmax_on_matrices,  ///< The same on matrices, by `tile_k` keys at a time.
  fused_softmax,  ///< Attention that stores them, and takes their softmax in its second product.
  cut,            ///< Smaller groups, each by its own family.
};

/// A method leaves alone the members that it has no use for.
struct Configuration {
  Method method = Method::map;
  Condition condition;
  int64_t tile_rows = 1;  ///< Of a workgroup.
  int64_t pipeline_depth = 1;
  sym::Expr pieces = 1;
  int64_t row_threads = 0;   ///< The most that a workgroup for one row has.
  int64_t tile_columns = 0;  ///< These two are of tiles on matrices.
  int64_t tile_k = 0;
};

using Family = schedule::Family<Configuration>;

/// One elementwise stage.
extern const Family map_family;
/// One reduction with its epilogue.
extern const Family reduction_family;
/// Stages that share rows.
extern const Family rows_family;
/// One contraction with its epilogue, and its panels if the group packs them. If
/// ANYSHAPE_GPU_TILES names one of its candidates, that one is taken at every size.
extern const Family contraction_family;
/// Several batched contractions and what lies between them.
extern const Family chain_family;
/// Groups that fusion made for a CPU's caches, and any others that no kernel takes whole.
extern const Family generic_family;

/// By the group's kind.
const Family& family_of(const tensor::Function& group);
/// `target` is portable. See `target::portable_form`.
Scheduled schedule_group(const tensor::Function& group, const target::Target& target);

}  // namespace anyshape::schedule::gpu
