#include "schedule/cpu/split_k.h"

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "graph/select/streams.h"
#include "schedule/restructure.h"
#include "schedule/stages.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Value;

namespace {

// The pieces have to be equal, since a short one would put guards into the micro-kernel. So K has
// to be constant, which also spares a product of open sizes the compile time of a second GEMM.
std::optional<Configuration> split_contraction(const Function& group, Value stage,
                                               const target::Target& target) {
  const Op& op = group[stage];
  const int64_t k = sym::product(op.reduction).constant().value_or(0);
  if (k < tuning::split_k_least_k || !graph::is_product_of_loads(op)) return std::nullopt;
  const int64_t divided = op.reduction[graph::long_axes(op.reduction).back()].offset();
  int64_t pieces = std::min(tuning::split_k_most_pieces, k / tuning::split_k_least_piece);
  while (pieces > 1 && divided % (pieces * graph::streams_of(op)) != 0) --pieces;
  if (pieces == 1) return std::nullopt;

  const graph::Contraction contraction = graph::match_contraction(op).value();
  const auto count = [](const sym::Expr& length, int64_t side) {
    return sym::max(sym::ceil_div(length, side), 1);
  };
  const sym::Expr tiles =
      count(count_of(op, contraction.row_axes), tile_height(group, stage, target)) *
      count(op.shape[contraction.column_axis], panel_width_of(group, stage)) *
      count(count_of(op, contraction.batch_axes), 1);
  return Configuration{.condition = Condition::at_most(tiles, tuning::split_k_most_tiles),
                       .split_k = pieces};
}

// Whether the pieces would get the vectors that the whole has. For that the reduction axes have to
// become one without any load needing a division, and vectors along it have to be contiguous.
bool keeps_its_vectors(const Function& group, Op op) {
  flatten_reduction(op);
  const auto stride = [](const sym::Expr& index) {
    return sym::stride_of(index, tensor::reduction_axis_name(0));
  };
  const auto stride_in_memory = [&](const tensor::Scalar& load) {
    return stride(tensor::linear_index(load->indices, tensor::strides_of(group[load->source])));
  };
  for (const tensor::Scalar& load : tensor::loads_in(op.body)) {
    if (!stride_in_memory(load)) return false;
    for (const sym::Expr& guard : load->guards) {
      if (!stride(guard)) return false;
    }
  }
  const tensor::Scalar leader = graph::leading_load(group, op);
  return tensor::kind_of(group) == tensor::GroupKind::stencil ||
         (leader && stride_in_memory(leader) == 1);
}

// The outputs have to be few at every size. Otherwise each pooling or norm over an open batch would
// cost two more kernels.
std::optional<Configuration> split_plain_reduction(const Function& group, const Op& op) {
  const Condition is_long =
      Condition::at_least(sym::product(op.reduction), tuning::split_reduction_least_terms);
  if (sym::product(op.shape).range().max > tuning::split_reduction_most_outputs ||
      is_long.is_never() || graph::checks_indices(op.body) || !keeps_its_vectors(group, op)) {
    return std::nullopt;
  }
  return Configuration{.condition = is_long, .split_k = tuning::split_reduction_pieces};
}

}  // namespace

std::vector<Configuration> with_split_k(const Function& group, const target::Target& target,
                                        Configuration unsplit) {
  const Value stage = tensor::find_anchor(group);
  const std::optional<Configuration> split = group[stage].role == Role::contraction
                                                 ? split_contraction(group, stage, target)
                                                 : split_plain_reduction(group, group[stage]);
  if (!split) return {std::move(unsplit)};
  return {*split, std::move(unsplit)};
}

Scheduled apply_split_k(Function group, const Configuration& configuration,
                        const target::Target& target) {
  const Value stage = tensor::find_anchor(group);
  if (group[stage].role == Role::reduction) flatten_reduction(group[stage]);
  split_k(group, stage, configuration.split_k, KSplit::blocked);
  return in_sequence(group, cut_after_partial(group), [&](const Function& piece, bool /*is_last*/) {
    return schedule_group(piece, target);
  });
}

}  // namespace anyshape::schedule::cpu
