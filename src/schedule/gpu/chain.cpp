// Chains of batched contractions, as in attention.

#include "schedule/gpu/attention.h"
#include "schedule/gpu/attention_stages.h"
#include "schedule/gpu/decode_attention.h"
#include "schedule/gpu/families.h"
#include "schedule/gpu/kernels.h"
#include "schedule/gpu/matrices.h"
#include "schedule/gpu/matrix_attention.h"
#include "schedule/gpu/pieces.h"
#include "target/tuning/gpu_schedules.h"

#include <algorithm>

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;

namespace {

const Op& last_contraction(const Function& group) {
  return group[tensor::stage_with(group, tensor::Role::contraction)];
}

// For a few queries where decode attention does not fit: a workgroup takes one through all stages.
Configuration by_query_candidate(const Function& group, const target::Target& target) {
  const Op& op = last_contraction(group);
  const sym::Expr queries = count_of(op, graph::match_contraction(op).value().row_axes);
  Configuration by_query = row_kernel_for(unpacked(group), target.machine);
  by_query.condition =
      Condition::at_most(queries, tuning::gpu_most_untiled_rows) && by_query.condition;
  return by_query;
}

std::vector<Configuration> candidates(const Function& group, const target::Target& target) {
  std::vector<Configuration> result = decode_candidates(group);
  if (result.empty()) result.push_back(by_query_candidate(group, target));
  if (result.back().condition.is_always()) return result;
  std::ranges::move(matrix_attention_candidates(group, target), std::back_inserter(result));
  if (suits_online_softmax(group) && graph::is_product_of_loads(last_contraction(group))) {
    result.push_back(
        {.method = Method::online_softmax, .pipeline_depth = tuning::gpu_pipeline_depth});
  }
  if (has_row_prologue(cut(group, Between::with_last_contraction).back().function)) {
    result.push_back({.method = Method::fused_softmax,
                      .tile_rows = tuning::gpu_tile_rows,
                      .pipeline_depth = tuning::gpu_pipeline_depth});
  }
  result.push_back({.method = Method::cut});
  return result;
}

Scheduled apply_fused_softmax(const Function& group, const Configuration& configuration,
                              const target::Target& target) {
  const auto schedule_piece = [&](Function piece, bool is_last) -> Scheduled {
    if (!is_last) return schedule_group(piece, target);
    const std::vector<Configuration> tiles =
        matrix_candidates(piece, target, {&tuning::matrix_tile_after_softmax, 1});
    if (!tiles.empty()) return {"attention", schedule_matrices(std::move(piece), tiles[0], target)};
    return {"attention", schedule_contraction(std::move(piece), configuration.tile_rows,
                                              configuration.pipeline_depth, target)};
  };
  return in_sequence(group, cut(group, Between::with_last_contraction), schedule_piece);
}

Scheduled apply(Function group, const Configuration& configuration, const target::Target& target) {
  switch (configuration.method) {
    case Method::rows:
      return named("attention",
                   rows_family.apply(unpacked(std::move(group)), configuration, target));
    case Method::decode:
      return named("attention", apply_decode(std::move(group), configuration, target));
    case Method::online_softmax:
      return {"attention", schedule_online_softmax(std::move(group), configuration.pipeline_depth)};
    case Method::softmax_on_matrices:
      return {"attention", schedule_matrix_attention(std::move(group), configuration, target)};
    case Method::fused_softmax:
      return named("attention", apply_fused_softmax(group, configuration, target));
    default:
      return named("attention", schedule_cut(group, Between::together, target));
  }
}

}  // namespace

const Family chain_family{candidates, apply};

}  // namespace anyshape::schedule::gpu
