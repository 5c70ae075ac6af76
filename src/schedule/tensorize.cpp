// `Schedule::tensorize`. A thread's tile operation needs no statement of its own: its micro-kernel
// is an unrolled block of vector accumulators, whose update the emitters turn into the instruction.
// Fragments become `matrix` statements in lower/matrices.h.

#include "graph/analysis/contraction.h"
#include "kernel/fragments.h"
#include "schedule/illegal.h"
#include "schedule/schedule.h"
#include "schedule/stages.h"
#include "tensor/tile.h"

namespace anyshape::schedule {

using target::Packing;
using target::TileOperation;

namespace {

void check_operation(const std::string& loop, const tensor::Op& op, const TileOperation& operation,
                     const target::Target& target) {
  if (!is_available(operation, target)) {
    illegal("{} is tensorized with '{}', which needs the feature '{}' that target '{}' lacks", loop,
            operation.name, operation.feature, target.name);
  }
  if (op.reducer == tensor::Reducer::sum && tensor::count_applications(operation, op.body) > 0) {
    return;
  }
  if (operation.packing == Packing::words) {
    illegal("{} is tensorized with '{}', but its stage is no sum of `tile` nodes of that operation",
            loop, operation.name);
  }
  illegal("{} is tensorized with '{}', but its stage is no sum of {} with a of {} and b of {}",
          loop, operation.name, operation.reference, short_name(operation.a.type),
          short_name(operation.b.type));
}

// The outermost reduction loop over which a thread works on the same results as it does in `k`.
Loop first_accumulated_loop(const Nest& nest, Loop k) {
  Loop first = k;
  for (int position = position_of(nest, k.id); position-- > 0;) {
    const Variable& loop = nest.variables[nest.loops[position]];
    if (loop.reduces) {
      first.id = nest.loops[position];
    } else if (loop.kind != kernel::LoopKind::thread) {
      break;
    }
  }
  return first;
}

}  // namespace

void Schedule::tensorize(std::optional<Loop> rows, Loop columns, Loop k,
                         const TileOperation& operation, const target::Target& target) {
  const std::string name = leaf(k).name;
  const auto is_output_loop = [&](Loop loop) {
    return loop.stage == k.stage && !leaf(loop).reduces;
  };
  if (!leaf(k).reduces) illegal("{} is tensorized as the K loop, but is no reduction loop", name);
  if (!is_output_loop(columns) || (rows && (!is_output_loop(*rows) || *rows == columns))) {
    illegal("{} is not tensorized with two different output loops of its stage", name);
  }
  check_operation(name, group_[k.stage], operation, target);
  Nest& nest = nests_[k.stage];
  nest.tile_operation = &operation;

  if (operation.packing == Packing::fragments) {
    if (!rows) illegal("{} is tensorized into matrices, but without a loop over rows", name);
    move_innermost(*this, {*rows, columns, k});
    nest.matrices = matrix_shape(operation, target);
    return;
  }
  move_innermost(*this, rows ? std::vector{k, *rows, columns} : std::vector{k, columns});
  if (rows) unroll(*rows);
  if (leaf(columns).kind != kernel::LoopKind::vector) {
    // Even a last panel of a few columns gets whole vectors, which the instruction needs.
    const Split vectors = split(columns, graph::vector_lanes(target, operation.accumulator));
    unroll(vectors.outer);
    vectorize(vectors.inner);
  }
  rfactor(first_accumulated_loop(nest, k));
}

FragmentLoops Schedule::share_fragments(Loop rows, Loop columns, int64_t subgroup_rows) {
  constexpr int side = kernel::fragment_side;
  const Split subgroups = split(rows, subgroup_rows);
  const Split down = split(subgroups.inner, side);
  const Split halves_down = split(down.inner, side / 2);
  const Split across = split(columns, side);
  const Split halves_across = split(across.inner, side / 2);
  const Split pairs = split(halves_across.inner, 2);
  FragmentLoops loops{{subgroups.outer, halves_down.inner, pairs.outer},
                      {down.outer, across.outer},
                      {halves_across.outer, halves_down.outer, pairs.inner}};
  move_innermost(*this, loops.threads);
  bind_threads(loops.threads);
  for (const std::vector<Loop>& own : {loops.matrices, loops.components}) {
    move_innermost(*this, own);
    for (const Loop loop : own) unroll(loop);
  }
  return loops;
}

void Schedule::tensorize_in_registers(Loop rows, Loop columns, Loop k, int64_t subgroup_rows,
                                      const TileOperation& operation,
                                      const target::Target& target) {
  const std::string name = leaf(k).name;
  check_operation(name, group_[k.stage], operation, target);
  if (operation.packing != Packing::fragments || !target.has(target::fragments_feature)) {
    illegal("{} is tensorized in registers, but '{}' has no known fragments on target '{}'", name,
            operation.name, target.name);
  }
  const FragmentLoops loops = share_fragments(rows, columns, subgroup_rows);
  const Split depth = split(k, kernel::fragment_side);
  move_innermost(*this, {depth.outer, loops.matrices[0], loops.matrices[1], depth.inner});
  move_innermost(*this, loops.components);
  unroll(depth.outer);
  unroll(depth.inner);
  store_in(k.stage, MemorySpace::private_);
  Nest& nest = nests_[k.stage];
  nest.tile_operation = &operation;
  nest.matrices = target.matrices;
  nest.has_fragments = true;
  rfactor(first_accumulated_loop(nest, depth.outer));
}

void Schedule::reduce_in_fragments(Loop rows, Loop k, int64_t subgroup_rows) {
  rfactor(share_fragments(rows, k, subgroup_rows).threads.back());
  store_in(k.stage, MemorySpace::private_);
  nests_[k.stage].is_replicated = true;
}

}  // namespace anyshape::schedule
