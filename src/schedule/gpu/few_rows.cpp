// Products of a few rows, whose speed is that of reading the columns. Each thread streams its share
// of a panel straight into registers, and uses each vector for all the rows.

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/quantize/dequantization.h"
#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "target/tuning/gpu_schedules.h"
#include "tensor/groups.h"
#include "tensor/tile.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Value;

namespace {

// The reduction axes of a product whose threads take runs of consecutive K indices.
enum RunAxis { iteration_axis, thread_axis, within_run_axis };

// The K indices in an element of the panels, if those are words; else 1.
int64_t count_in_word(const Op& op, const graph::Contraction& contraction) {
  if (contraction.columns->type != DType::i32) return 1;
  const int k_axis = graph::long_axes(op.reduction).back();
  constexpr int64_t most_in_word = 8;
  return std::gcd(graph::block_along(contraction.columns, tensor::reduction_axis_name(k_axis)),
                  most_in_word);
}

// The K indices that a thread takes in an iteration, if a stored word has `in_word` of them.
int64_t longest_run(int64_t k, int64_t in_word, int64_t threads) {
  const auto suits = [&](int64_t run) {
    const auto covered = static_cast<double>(sym::round_up(k, run * threads).offset());
    return k % run == 0 && 1 - static_cast<double>(k) / covered <= tuning::gpu_gemv_most_idle_share;
  };
  int64_t run = in_word * tuning::gpu_gemv_words_in_flight;
  while (run > in_word && !suits(run)) run /= 2;
  return run;
}

// The sum of the terms of `op` along `within_run_axis`, written out so that each word is loaded
// once and each field has a constant place. A scale that may be applied to sums is applied after
// every `block` terms.
Scalar sum_of_run(const Op& op, int64_t block) {
  const Scalar scale = graph::scale_of_sums(op);
  const Scalar product = scale ? op.body->operands[0] : op.body;
  const auto at = [](const Scalar& value, int64_t k) {
    return tensor::substitute(value, {{tensor::reduction_axis_name(within_run_axis), k}});
  };
  const auto plus = [](const Scalar& sum, const Scalar& a, const Scalar& b) {
    return sum ? tensor::apply(ScalarOp::multiply_add, {a, b, sum}) : a * b;
  };
  Scalar sum;
  Scalar scaled;
  for (int64_t k = 0; k < op.reduction[within_run_axis].offset(); ++k) {
    sum = plus(sum, at(product->operands[0], k), at(product->operands[1], k));
    if (scale && (k + 1) % block == 0) scaled = plus(scaled, std::exchange(sum, {}), at(scale, k));
  }
  return scale ? scaled : sum;
}

// Makes each term of the contraction the sum of a run of K indices, and splits those between
// `threads`. With `stages_row`, the row comes from an `lhs_tile`.
void split_into_runs(Function& group, int64_t run, int64_t threads, bool stages_row) {
  Value product = tensor::stage_with(group, Role::contraction);
  flatten_reduction(group[product]);
  const Op whole = group[product];
  const std::string k = tensor::reduction_axis_name(0);
  const Scalar scale = graph::scale_of_sums(whole);
  const int64_t block = std::gcd(run, scale ? graph::block_along(scale, k) : 0);
  const int64_t runs = whole.reduction[0].offset() / run;

  const tensor::Shape extents{sym::ceil_div(runs, threads), threads, run};
  const tensor::Shape axes = tensor::reduction_axes(extents);
  const sym::Expr number = axes[iteration_axis] * threads + axes[thread_axis];
  // A thread that has no run in the last iteration reads the last one again, and drops its sum.
  const sym::Expr first = sym::min(number, runs - 1) * run;
  group[product].body = tensor::substitute(whole.body, {{k, first + axes[within_run_axis]}});
  group[product].reduction = extents;
  if (stages_row) {
    const Scalar row = graph::plain_product(group[product])->operands[0];
    group[cache_read(group, product++, row, whole.rank() + within_run_axis)].role = Role::lhs_tile;
  }
  Op& op = group[product];
  op.body = tensor::select(tensor::holds(runs - 1 - number), sum_of_run(op, block),
                           tensor::constant(op.type, 0));
  op.reduction.pop_back();
  split_k(group, product, threads, KSplit::interleaved);
}

// Threads that read their runs of the row themselves would each touch another cache line with every
// load. So they fetch it together, in order, into workgroup memory.
void fetch_row(Schedule& schedule, Value stage, int64_t run) {
  const int last = schedule.group()[stage].rank() - 1;
  const int64_t runs = schedule.group()[stage].shape[last - 1].offset();
  const Split down = schedule.split(Schedule::axis(stage, last - 1),
                                    std::min(runs, workgroup_threads * vector_lanes / run));
  const Split vectors = schedule.split(Schedule::axis(stage, last), vector_lanes);
  move_innermost(schedule, {down.inner, vectors.outer, down.outer, vectors.inner});
  schedule.bind_threads({down.inner, vectors.outer});
  schedule.unroll(down.outer);
  schedule.vectorize(vectors.inner);
  schedule.pad_rows(stage, vector_lanes);
}

// The K loop of a `partial` whose terms are sums of runs, after its `threads` are bound.
void loop_over_runs(Schedule& schedule, Value partial, Loop workgroup,
                    const std::vector<Loop>& threads, const std::vector<Loop>& tile, int64_t run) {
  const std::vector<Loop> iterations = reduction_loops(schedule, partial);
  const Value row = tensor::find_stage(schedule.group(), Role::lhs_tile);
  // The workgroup fetches a row's part between iterations, so those are then outside its threads.
  std::vector<Loop> order = threads;
  order.insert(row < 0 ? order.end() : order.begin(), iterations.begin(), iterations.end());
  order.insert(order.end(), tile.begin(), tile.end());
  move_innermost(schedule, order);
  if (!iterations.empty()) schedule.rfactor(iterations[0]);
  if (row < 0) return;
  schedule.compute_at(row, iterations.empty() ? workgroup : iterations[0]);
  fetch_row(schedule, row, run);
  if (!iterations.empty()) {
    schedule.pipeline(iterations[0], tuning::gpu_pipeline_depth, IfUnable::skip);
  }
}

}  // namespace

Schedule schedule_few_rows(Function group, int64_t tile_rows, const target::Target& target) {
  const auto [product, runs] = find_epilogue(group).value();
  const graph::Contraction contraction = graph::match_contraction(group[product]).value();
  const Op original = group[product];
  const int64_t width =
      std::min(group[contraction.columns->source].shape.back().offset(),
               std::max(workgroup_threads * vector_lanes / tuning::gpu_few_rows_k_threads,
                        tuning::gpu_sector_bytes / size_of(contraction.columns->type)));
  const int64_t k_threads = workgroup_threads * vector_lanes / width;
  const bool has_rows = tile_rows > 1 && !contraction.row_axes.empty();
  const int64_t in_word = count_in_word(original, contraction);
  // Several rows share the decoding of a word, and leave no registers for more words.
  const int64_t run =
      has_rows ? in_word
               : longest_run(sym::product(original.reduction).offset(), in_word, k_threads);
  flatten_axes(group, product, contraction.row_axes);
  if (in_word > 1) {
    split_into_runs(group, run, k_threads, !has_rows);
  } else {
    split_k(group, product, k_threads, KSplit::interleaved);
  }

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value total = tensor::stage_with(schedule.group(), Role::reduction);
  const Value partial = tensor::stage_with(schedule.group(), Role::partial);
  ResultLoops loops = sort_loops(original, result, runs, contraction.row_axes);
  const Split across = schedule.split(schedule.merge(loops.columns), width);
  loops.outer.push_back(across.outer);
  std::vector<Loop> threads{across.inner};
  if (!loops.rows.empty()) {
    // Workgroups that share columns are neighbours, and so find them in the cache.
    const Split down = schedule.split(schedule.merge(loops.rows), tile_rows);
    loops.outer.push_back(down.outer);
    threads.insert(
        threads.begin(),
        schedule.split(down.inner, std::min(tile_rows, workgroup_threads / width)).inner);
  }
  const Loop workgroup = bind_tiles(schedule, loops.outer);
  schedule.compute_at(partial, workgroup);
  move_innermost(schedule, threads);
  schedule.bind_threads(threads);
  schedule.compute_at(total, threads.back());
  schedule.rfactor(reduction_loops(schedule, total)[0]);

  const Loop lane = Schedule::axis(partial, original.rank());
  const Split vectors =
      schedule.split(Schedule::axis(partial, contraction.column_axis), vector_lanes);
  schedule.bind_threads({lane, vectors.outer});
  schedule.vectorize(vectors.inner);
  std::optional<Loop> rows;
  if (has_rows) rows = Schedule::axis(partial, contraction.row_axes.back());
  if (in_word > 1) {
    std::vector<Loop> tile{vectors.inner};
    if (rows) {
      schedule.unroll(*rows);
      tile.insert(tile.begin(), *rows);
    }
    loop_over_runs(schedule, partial, workgroup, {lane, vectors.outer}, tile, run);
    return schedule;
  }
  const bool is_unrolled =
      !has_rows && sym::exact_div(sym::product(schedule.group()[partial].reduction),
                                  tuning::gpu_gemv_loads_in_flight);
  const Split k = schedule.split(reduction_loops(schedule, partial)[0],
                                 is_unrolled ? tuning::gpu_gemv_loads_in_flight : 1);
  move_innermost(schedule, {lane, vectors.outer, k.outer});
  schedule.unroll(k.inner);
  schedule.tensorize(rows, vectors.inner, k.inner,
                     tensor::thread_tile_operation(original.body, target), target);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
