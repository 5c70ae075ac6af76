#pragma once

#include "schedule/cpu/tiles.h"
#include "schedule/family.h"

namespace anyshape::schedule::cpu {

/// Each candidate is right at every size. A family leaves alone the members that it has no use for.
struct Configuration {
  Condition condition;
  /// What passes through all the stages together: rows of a row kernel, or register tiles of a
  /// chain.
  sym::Expr interleaved = 1;
  /// The length of a task: register tiles of a contraction, `interleaved` runs of a chain, image
  /// rows of a strip, or elements of a map's row.
  sym::Expr task_length = 1;
  sym::Expr task_panels = 1;  ///< Its width, in a contraction.
  KBlocking k_blocking;
  /// Narrow panels are decoded into the cache for a block of rows, and not in each register tile.
  bool decodes_panels = false;
  int64_t split_k = 1;     ///< The pieces of K. See schedule/cpu/split_k.h.
  int64_t piece_keys = 0;  ///< Of decode attention; 0 for any other.
};

using Family = schedule::Family<Configuration>;

/// One elementwise stage.
extern const Family map_family;
/// Stages that share rows, such as softmax and the norms. It is right for any group.
extern const Family rows_family;
/// One reduction along rows, with its epilogue.
extern const Family reduction_family;
/// A reduction with vectors along an output axis: pooling, depthwise convolution, column sums.
extern const Family stencil_family;
/// A GEMM or a convolution on panels, with its epilogue.
extern const Family contraction_family;
/// Batched contractions that pack their own panels, a few rows at a time.
extern const Family chain_family;
/// Attention in that way, with its operands rounded to bfloat16.
extern const Family rounded_attention_family;
/// A convolution and the layers before it, a strip of image rows at a time.
extern const Family strips_family;
/// The input transforms of a Winograd convolution; and its products and output, or all of it.
extern const Family winograd_input_family;
extern const Family winograd_family;

/// By the group's kind.
const Family& family_of(const tensor::Function& group);
/// `fast_precision` allows a family that rounds.
Scheduled schedule_group(const tensor::Function& group, const target::Target& target,
                         bool fast_precision = false);

}  // namespace anyshape::schedule::cpu
