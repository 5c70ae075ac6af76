// Each subgroup has its own queries. Their scores, weights, statistics and sums never leave its
// registers, so the only barrier in the loop over keys is that of the ring of keys and values.

#include "schedule/gpu/matrix_attention.h"

#include <bit>

#include "kernel/fragments.h"
#include "schedule/gpu/attention_stages.h"
#include "schedule/gpu/kernels.h"
#include "schedule/gpu/matrices.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::stage_with;
using tensor::Value;

namespace {

constexpr int64_t side = kernel::fragment_side;
constexpr int64_t subgroups = workgroup_threads / kernel::fragment_lanes;
constexpr int64_t block_keys = tuning::matrix_attention_keys;

// As workgroup memory holds a row of `length`.
int64_t stored_length(int64_t length) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
}

class AttentionScheduler {
 public:
  AttentionScheduler(Function group, const Configuration& configuration,
                     const target::Target& target)
      : configuration_(configuration),
        target_(target),
        operation_(*find_matrix_operation(group[stage_with(group, Role::scores)], target)),
        axes_(stage_attention(group, block_keys)),
        schedule_(oriented(std::move(group))) {}

  Schedule finish() && {
    const Loop workgroup = schedule_result();
    const Loop blocks = schedule_sums(workgroup);
    schedule_scores(workgroup, blocks);
    schedule_softmax(blocks);
    schedule_.pipeline_copies(blocks, configuration_.pipeline_depth, target_);
    return std::move(schedule_);
  }

 private:
  Function oriented(Function group) const {
    const Value scores = stage_with(group, Role::scores);
    orient_matrix_operand(group, factor_of(group, scores, 0), axes_.first.rows);
    orient_matrix_operand(group, factor_of(group, scores, 1), axes_.first.columns);
    orient_matrix_operand(group, factor_of(group, stage_with(group, Role::contraction), 1),
                          axes_.second.columns);
    return group;
  }

  Value stage(Role role) const { return stage_with(schedule_.group(), role); }
  int64_t subgroup_rows() const { return configuration_.tile_rows / subgroups; }

  void tensorize(Value product, const GemmAxes& axes, Loop k) {
    schedule_.tensorize_in_registers(Schedule::axis(product, axes.rows),
                                     Schedule::axis(product, axes.columns), k, subgroup_rows(),
                                     operation_, target_);
  }

  void fetch(Value product, int factor, Loop place, int axis, int64_t length, int64_t tile_k) {
    const Value operand = factor_of(schedule_.group(), product, factor);
    schedule_.compute_at(operand, place);
    fetch_matrix_operand(schedule_, operand, axis, stored_length(length), stored_length(tile_k));
  }

  // Gives the loop over workgroups.
  Loop schedule_result() {
    const Value result = schedule_.result();
    const Value product = stage(Role::contraction);
    const Loop columns = consumer_loop(schedule_, product, axes_.second.columns, result);
    const Split queries = schedule_.split(
        consumer_loop(schedule_, product, axes_.second.rows, result), configuration_.tile_rows);
    std::vector<Loop> outer = schedule_.loops(result);
    for (const Loop loop : {queries.outer, queries.inner, columns}) std::erase(outer, loop);
    outer.push_back(queries.outer);
    const Loop workgroup = bind_tiles(schedule_, outer);
    schedule_.vectorize(
        schedule_.share_fragments(queries.inner, columns, subgroup_rows()).components.back());
    return workgroup;
  }

  // Gives the loop over blocks of keys.
  Loop schedule_sums(Loop workgroup) {
    const Value product = stage(Role::contraction);
    const int64_t width = schedule_.group()[product].shape[axes_.second.columns].offset();
    schedule_.compute_at(product, workgroup);
    const Split blocks = schedule_.split(schedule_.reduction_axis(product, 0), block_keys);
    tensorize(product, axes_.second, blocks.inner);
    fetch(product, 1, blocks.outer, axes_.second.columns, width, block_keys);
    return blocks.outer;
  }

  void schedule_scores(Loop workgroup, Loop blocks) {
    const Value scores = stage(Role::scores);
    const int64_t features = schedule_.group()[scores].reduction[0].offset();
    schedule_.compute_at(scores, blocks);
    tensorize(scores, axes_.first, schedule_.reduction_axis(scores, 0));
    fetch(scores, 0, workgroup, axes_.first.rows, configuration_.tile_rows, features);
    fetch(scores, 1, blocks, axes_.first.columns, block_keys, features);
  }

  void schedule_softmax(Loop blocks) {
    const GemmAxes& axes = axes_.second;
    for (const Value map : {stage(Role::logits), stage(Role::weights)}) {
      schedule_.compute_at(map, blocks);
      schedule_.store_in(map, MemorySpace::private_);
      schedule_.share_fragments(Schedule::axis(map, axes.rows), Schedule::axis(map, axes.columns),
                                subgroup_rows());
    }
    for (const Value statistic : {stage(Role::maximum), stage(Role::total)}) {
      schedule_.compute_with(statistic, blocks);
      schedule_.reduce_in_fragments(Schedule::axis(statistic, axes.rows),
                                    schedule_.reduction_axis(statistic, 0), subgroup_rows());
    }
  }

  const Configuration& configuration_;
  const target::Target& target_;
  const target::TileOperation& operation_;
  std::pair<GemmAxes, GemmAxes> axes_;
  Schedule schedule_;
};

}  // namespace

std::vector<Configuration> matrix_attention_candidates(const Function& group,
                                                       const target::Target& target) {
  if (!target.has(target::fragments_feature) || !suits_online_softmax(group)) return {};
  const Op& scores = group[stage_with(group, Role::scores)];
  const Op& product = group[stage_with(group, Role::contraction)];
  const int64_t features = scores.reduction[0].constant().value_or(1);
  const int64_t width = product.shape[product.vector_axis].offset();
  if (find_matrix_operation(scores, target) == nullptr ||
      find_matrix_operation(product, target) == nullptr || features % side != 0 ||
      width % side != 0 || features > tuning::gpu_attention_most_values) {
    return {};
  }
  const graph::Contraction contraction = graph::match_contraction(product).value();
  const sym::Expr queries = product.shape[contraction.row_axes.back()];
  const sym::Expr heads =
      count_of(product, contraction.batch_axes) *
      count_of(product, {contraction.row_axes.begin(), contraction.row_axes.end() - 1});

  constexpr int64_t usual = subgroups * side;
  // With long heads, workgroup memory holds only two blocks.
  if (std::max(features, width) > tuning::matrix_attention_tall_most_values) {
    return {{Method::softmax_on_matrices, {}, usual, 2}};
  }
  const Condition fills_the_device =
      Condition::at_least(queries, usual + 1) &&
      Condition::at_least(heads * sym::ceil_div(queries, 2 * usual),
                          tuning::matrix_attention_tall_fill * threads());
  return {{Method::softmax_on_matrices, fills_the_device, 2 * usual, 3},
          {Method::softmax_on_matrices, {}, usual, 3}};
}

Schedule schedule_matrix_attention(Function group, const Configuration& configuration,
                                   const target::Target& target) {
  return AttentionScheduler(std::move(group), configuration, target).finish();
}

}  // namespace anyshape::schedule::gpu
