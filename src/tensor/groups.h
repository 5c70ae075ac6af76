#pragma once

// What fusion records about each group of computes, so that nothing has to recognise it again. A
// compute of a group is a stage. graph/fuse/classify.h decides the kinds and the roles.

#include <cstdint>
#include <string_view>
#include <vector>

#include "tensor/function.h"

namespace anyshape::tensor {

/// It stands on the stage that ends the group, and decides which family schedules it.
enum class GroupKind : uint8_t {
  none,  ///< Not classified, or not the end of a group.
  map,   ///< One elementwise stage.
  /// A `reduction` whose vectors run along an output axis, with any `epilogue`: pooling, a
  /// depthwise convolution, column sums.
  stencil,
  reduction,    ///< Any other `reduction`, with any `epilogue`.
  rows,         ///< Stages that each need only the same row of the others: softmax, the norms.
  contraction,  ///< A GEMM or a convolution: the `contraction`, with any `epilogue`.
  batched_contraction,  ///< The same, with the stage that packs its `panels` for each batch entry.
  chain,                ///< A batched contraction and earlier stages that share its rows.
  attention,       ///< A chain that is softmax(f(`scores`)) × values. See graph/analysis/softmax.h.
  strips,          ///< A convolution and the layers before it. See graph/fuse/strips.h.
  winograd_input,  ///< The two input transforms of a Winograd convolution.
  winograd,        ///< The rest of one, or all of it. See graph/select/winograd.h.
  generic,         ///< None of these, so it gets a schedule that is right for any stages.
};

/// What a stage does in its group. Roles stay with the stages when those are renumbered.
enum class Role : uint8_t {
  none,         ///< An elementwise stage with no special part.
  contraction,  ///< The packed contraction that the group is built around.
  reduction,    ///< Any other reduction that it is built around.
  epilogue,     ///< Elementwise. It alone reads a reduction, and reads each element once.
  panels,       ///< Packs or decodes the columns of a contraction.
  statistic,    ///< Has one value for each row, or for each tile of a Winograd convolution.
  prologue_contraction,  ///< A packed contraction that comes before the group's own.
  prologue_reduction,    ///< Any other such reduction that is no statistic.

  scores,  ///< The contraction of an attention's queries and keys.

  // Of a Winograd convolution, whose products are its `contraction`.
  first_input_transform,
  second_input_transform,
  first_output_transform,
  second_output_transform,
  tile_flag,    ///< Whether a tile takes the direct sums.
  direct_sums,  ///< The plain convolution, for the few tiles that the transforms do not suit.

  // Of stages that schedules add.
  logits,    ///< An attention's scores, with any scale and mask.
  maximum,   ///< Of a row of logits.
  weights,   ///< exp(logit − maximum)
  total,     ///< Of a row of weights.
  partial,   ///< The partial results of split-K, with an axis for the pieces.
  lhs_tile,  ///< A staged copy of a contraction's rows,
  rhs_tile,  ///< and of its columns.
};

inline constexpr GroupKind last_group_kind = GroupKind::generic;
inline constexpr Role last_role = Role::rhs_tile;
/// As IR text spells them.
std::string_view group_kind_name(GroupKind kind);
std::string_view role_name(Role role);

/// Whether `op` has memory of its own between kernels, and does not exist only inside one.
inline bool has_buffer(const Op& op) { return op.fused_into < 0 || op.is_also_stored; }

/// Whether a stage of this role is a packed contraction.
bool is_contraction(Role role);
/// Whether it has one value for each row.
bool is_statistic(Role role);

// These take a group as a function of its own, as graph::extract_groups gives it.

GroupKind kind_of(const Function& group);
/// The stages that are also stored, in their order, and then the last one.
std::vector<Value> results_of(const Function& group);
/// The last stage that has `role`, or −1.
Value find_stage(const Function& group, Role role);
/// The same where the group's kind promises one.
Value stage_with(const Function& group, Role role);
/// The stage that the group is built around: its `contraction` or its `reduction`, or −1.
Value find_anchor(const Function& group);
/// The `epilogue` that reads `reduction`, or that stage itself if it has none.
Value epilogue_of(const Function& group, Value reduction);

}  // namespace anyshape::tensor
