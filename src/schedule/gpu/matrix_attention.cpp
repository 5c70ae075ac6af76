#include "schedule/gpu/matrix_attention.h"

#include <algorithm>
#include <bit>

#include "kernel/fragments.h"
#include "schedule/gpu/attention_stages.h"
#include "schedule/gpu/kernels.h"
#include "schedule/gpu/matrices.h"
#include "schedule/restructure.h"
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

// As workgroup memory holds a row of `length`.
int64_t stored_length(int64_t length) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
}

/// What both forms share: the workgroups, the loop over blocks of keys, and the fetches.
class AttentionScheduler {
 public:
  AttentionScheduler(Function group, const Configuration& configuration,
                     const target::Target& target)
      : configuration_(configuration),
        target_(target),
        operation_(*find_matrix_operation(group[stage_with(group, Role::scores)], target)),
        axes_(stage_attention(group, configuration.tile_k)),
        schedule_(with_operands(std::move(group))) {}
  virtual ~AttentionScheduler() = default;
  AttentionScheduler(const AttentionScheduler&) = delete;
  AttentionScheduler& operator=(const AttentionScheduler&) = delete;

  Schedule finish() && {
    const Loop workgroup = schedule_result();
    const Loop blocks = schedule_sums(workgroup);
    schedule_scores(workgroup, blocks);
    schedule_softmax(blocks);
    schedule_.pipeline_copies(blocks, configuration_.pipeline_depth, target_);
    return std::move(schedule_);
  }

 protected:
  /// Shares a workgroup's part of the result between its threads.
  virtual void share_result(Loop rows, Loop columns) = 0;
  /// `k` has `depth` iterations.
  virtual void tensorize(Loop rows, Loop columns, Loop k, int64_t depth) = 0;
  /// The same for a map over a block of logits, or a reduction along its keys.
  virtual void share_map(Loop rows, Loop keys) = 0;
  virtual void share_statistic(Loop rows, Loop keys) = 0;
  /// Schedules whatever stands between the weights and their product.
  virtual void pass_weights(Loop /*blocks*/) {}

  Value stage(Role role) const { return stage_with(schedule_.group(), role); }
  int64_t width() const {
    return schedule_.group()[stage(Role::contraction)].shape[axes_.second.columns].offset();
  }

  void fetch(Value product, int factor, Loop place, int axis, int64_t length, int64_t tile_k) {
    const Value operand = factor_of(schedule_.group(), product, factor);
    schedule_.compute_at(operand, place);
    fetch_matrix_operand(schedule_, operand, axis, stored_length(length), stored_length(tile_k),
                         target_);
  }

  const Configuration& configuration_;
  const target::Target& target_;
  const target::TileOperation& operation_;
  std::pair<GemmAxes, GemmAxes> axes_;
  Schedule schedule_;

 private:
  Function with_operands(Function group) const {
    const Value scores = stage_with(group, Role::scores);
    const Value product = stage_with(group, Role::contraction);
    orient_matrix_operand(group, factor_of(group, scores, 0), axes_.first.rows);
    orient_matrix_operand(group, factor_of(group, scores, 1), axes_.first.columns);
    orient_matrix_operand(group, factor_of(group, product, 1), axes_.second.columns);
    if (!target_.has(target::fragments_feature)) {
      const tensor::Scalar rounded = group[product].body->operands[0]->operands[0];
      group[cache_read(group, product, rounded, axes_.second.k)].role = Role::lhs_tile;
    }
    return group;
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
    share_result(queries.inner, columns);
    return workgroup;
  }

  // Gives the loop over blocks of keys.
  Loop schedule_sums(Loop workgroup) {
    const Value product = stage(Role::contraction);
    const GemmAxes& axes = axes_.second;
    const int64_t keys = configuration_.tile_k;
    schedule_.compute_at(product, workgroup);
    const Split blocks = schedule_.split(schedule_.reduction_axis(product, 0), keys);
    tensorize(Schedule::axis(product, axes.rows), Schedule::axis(product, axes.columns),
              blocks.inner, keys);
    fetch(product, 1, blocks.outer, axes.columns, width(), keys);
    return blocks.outer;
  }

  void schedule_scores(Loop workgroup, Loop blocks) {
    const Value scores = stage(Role::scores);
    const GemmAxes& axes = axes_.first;
    const int64_t features = schedule_.group()[scores].reduction[0].offset();
    schedule_.compute_at(scores, blocks);
    tensorize(Schedule::axis(scores, axes.rows), Schedule::axis(scores, axes.columns),
              schedule_.reduction_axis(scores, 0), features);
    fetch(scores, 0, workgroup, axes.rows, configuration_.tile_rows, features);
    fetch(scores, 1, blocks, axes.columns, configuration_.tile_k, features);
  }

  void schedule_softmax(Loop blocks) {
    const GemmAxes& axes = axes_.second;
    for (const Value map : {stage(Role::logits), stage(Role::weights)}) {
      schedule_.compute_at(map, blocks);
      schedule_.store_in(map, MemorySpace::private_);
      share_map(Schedule::axis(map, axes.rows), Schedule::axis(map, axes.columns));
    }
    for (const Value statistic : {stage(Role::maximum), stage(Role::total)}) {
      schedule_.compute_with(statistic, blocks);
      share_statistic(Schedule::axis(statistic, axes.rows), schedule_.reduction_axis(statistic, 0));
    }
    pass_weights(blocks);
  }
};

/// Each subgroup has its own queries. Their scores, weights, statistics and sums never leave its
/// registers, so the only barrier in the loop over keys is that of the ring of keys and values.
class InRegisters final : public AttentionScheduler {
 public:
  using AttentionScheduler::AttentionScheduler;

 private:
  int64_t subgroup_rows() const { return configuration_.tile_rows / subgroups; }

  void share_result(Loop rows, Loop columns) override {
    schedule_.vectorize(
        schedule_.share_fragments(rows, columns, subgroup_rows()).components.back());
  }
  void tensorize(Loop rows, Loop columns, Loop k, int64_t /*depth*/) override {
    schedule_.tensorize_in_registers(rows, columns, k, subgroup_rows(), operation_, target_);
  }
  void share_map(Loop rows, Loop keys) override {
    schedule_.share_fragments(rows, keys, subgroup_rows());
  }
  void share_statistic(Loop rows, Loop keys) override {
    schedule_.reduce_in_fragments(rows, keys, subgroup_rows());
  }
};

/// Matrices are opaque, so a block's scores and its rounded weights pass through workgroup memory.
/// In between, each thread takes runs of a row's keys.
class ThroughWorkgroupMemory final : public AttentionScheduler {
 public:
  using AttentionScheduler::AttentionScheduler;

 private:
  // As `fetch_matrix_operand` shares the rounded weights. Gives the threads of a row.
  Loop share_runs(Loop rows, Loop keys) {
    constexpr int64_t run = 8;
    const Split across = schedule_.split(keys, run);
    const Split down = schedule_.split(rows, workgroup_threads * run / configuration_.tile_k);
    move_innermost(schedule_, {down.inner, across.outer, down.outer, across.inner});
    schedule_.bind_threads({down.inner, across.outer});
    schedule_.unroll(down.outer);
    schedule_.unroll(across.inner);
    return across.outer;
  }

  void share_result(Loop rows, Loop columns) override {
    share_matrix_results(schedule_, rows, columns, configuration_.tile_rows,
                         stored_length(width()));
  }
  void tensorize(Loop rows, Loop columns, Loop k, int64_t depth) override {
    // The keys are split already, and the features make one tile.
    if (k.stage == stage(Role::scores)) k = schedule_.split(k, depth).inner;
    schedule_.tensorize(rows, columns, k, operation_, target_);
  }
  void share_map(Loop rows, Loop keys) override { share_runs(rows, keys); }
  void share_statistic(Loop rows, Loop keys) override { schedule_.rfactor(share_runs(rows, keys)); }
  void pass_weights(Loop blocks) override {
    fetch(stage(Role::contraction), 0, blocks, axes_.second.rows, configuration_.tile_rows,
          configuration_.tile_k);
  }
};

// An operand may lie either way round, so both its sides count as padded.
int64_t workgroup_bytes(int64_t queries, int64_t keys, int64_t features, int64_t width,
                        int64_t matrix_columns) {
  const auto halves = [](int64_t a, int64_t b) {
    return 2 * (stored_length(a) + 8) * (stored_length(b) + 8);
  };
  const auto floats = [&](int64_t columns) { return 4 * queries * (stored_length(columns) + 4); };
  const int64_t of_block = halves(keys, features) + floats(keys) + halves(queries, keys) +
                           halves(keys, width) + floats(matrix_columns);
  // The statistics, and what their reductions across threads need.
  const int64_t of_rows = floats(8);
  return halves(queries, features) + of_rows + std::max(of_block, floats(width));
}

std::vector<Configuration> opaque_candidates(const sym::Expr& heads, const sym::Expr& queries,
                                             int64_t features, int64_t width,
                                             const target::Target& target) {
  constexpr int64_t keys = tuning::opaque_matrix_attention_keys;
  std::vector<Configuration> result;
  for (const int64_t rows : tuning::opaque_matrix_attention_queries) {
    if (workgroup_bytes(rows, keys, features, width, target.matrices.value().columns) >
        target.machine.workgroup_bytes)
      continue;
    const Condition fills_the_device =
        Condition::at_least(2 * queries, rows + 1) &&
        Condition::at_least(heads * sym::ceil_div(queries, rows),
                            tuning::matrix_attention_tall_fill * threads());
    result.push_back({.method = Method::softmax_on_matrices,
                      .condition = fills_the_device,
                      .tile_rows = rows,
                      .pipeline_depth = 2,
                      .tile_k = keys});
  }
  if (!result.empty()) result.back().condition = {};
  return result;
}

}  // namespace

std::vector<Configuration> matrix_attention_candidates(const Function& group,
                                                       const target::Target& target) {
  if (!target.matrices || !suits_online_softmax(group)) return {};
  const Op& scores = group[stage_with(group, Role::scores)];
  const Op& product = group[stage_with(group, Role::contraction)];
  const int64_t features = scores.reduction[0].constant().value_or(1);
  const int64_t width = product.shape[product.vector_axis].offset();
  const int64_t whole =
      std::max({kernel::fragment_side, target.matrices->columns, target.matrices->depth});
  if (find_matrix_operation(scores, target) == nullptr ||
      find_matrix_operation(product, target) == nullptr || features % whole != 0 ||
      width % whole != 0 || features > tuning::gpu_attention_most_values) {
    return {};
  }
  const graph::Contraction contraction = graph::match_contraction(product).value();
  const sym::Expr queries = product.shape[contraction.row_axes.back()];
  const sym::Expr heads =
      count_of(product, contraction.batch_axes) *
      count_of(product, {contraction.row_axes.begin(), contraction.row_axes.end() - 1});

  if (!target.has(target::fragments_feature))
    return opaque_candidates(heads, queries, features, width, target);

  constexpr int64_t usual = subgroups * side;
  const auto tile = [](int64_t rows, int64_t depth, Condition condition = {}) {
    return Configuration{.method = Method::softmax_on_matrices,
                         .condition = std::move(condition),
                         .tile_rows = rows,
                         .pipeline_depth = depth,
                         .tile_k = tuning::matrix_attention_keys};
  };
  // With long heads, workgroup memory holds only two blocks.
  if (std::max(features, width) > tuning::matrix_attention_tall_most_values) {
    return {tile(usual, 2)};
  }
  const Condition fills_the_device =
      Condition::at_least(queries, usual + 1) &&
      Condition::at_least(heads * sym::ceil_div(queries, 2 * usual),
                          tuning::matrix_attention_tall_fill * threads());
  return {tile(2 * usual, 3, fills_the_device), tile(usual, 3)};
}

Schedule schedule_matrix_attention(Function group, const Configuration& configuration,
                                   const target::Target& target) {
  if (target.has(target::fragments_feature))
    return InRegisters(std::move(group), configuration, target).finish();
  return ThroughWorkgroupMemory(std::move(group), configuration, target).finish();
}

}  // namespace anyshape::schedule::gpu
