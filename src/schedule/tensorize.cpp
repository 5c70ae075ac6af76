// `Schedule::tensorize`. A thread's tile operation needs no statement of its own: its micro-kernel
// is an unrolled block of vector accumulators, whose update the emitters turn into the instruction.
// Fragments become `matrix` statements in lower/matrices.h.

#include "graph/analysis/contraction.h"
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
    nest.matrices = target.matrices;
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

}  // namespace anyshape::schedule
