// The conditions under which a schedule's loops can be generated.

#include <algorithm>
#include <optional>

#include "schedule/compute_with.h"
#include "schedule/illegal.h"
#include "schedule/schedule.h"
#include "tensor/text/text.h"
#include "tensor/tile.h"

namespace anyshape::schedule {

using kernel::LoopKind;
using tensor::Value;

namespace {

[[noreturn]] void refuse(const Variable& variable, std::string_view reason) {
  illegal("{} {}", variable.name, reason);
}

// The length of a constant reduction axis, or of a half of one where no split has left a tail. Such
// halves may change places, which is how a user's schedule interleaves the pieces of a sum.
std::optional<int64_t> fixed_extent(const tensor::Op& op, const Nest& nest, int id) {
  const Variable& variable = nest.variables[id];
  if (variable.derivation == Derivation::reduction_axis && !op.reduction_bound) {
    return op.reduction[variable.source].constant();
  }
  if (variable.derivation != Derivation::outer && variable.derivation != Derivation::inner) {
    return std::nullopt;
  }
  const std::optional<int64_t> whole = fixed_extent(op, nest, variable.source);
  const std::optional<int64_t> factor = nest.variables[variable.source].factor.constant();
  if (!whole || !factor || *whole % *factor != 0) return std::nullopt;
  return variable.derivation == Derivation::inner ? *factor : *whole / *factor;
}

// The loops that decide how many iterations `variable` has.
std::vector<int> loops_deciding_extent(const Nest& nest, int id) {
  const Variable& variable = nest.variables[id];
  std::vector<int> loops;
  const auto add = [&](const std::vector<int>& more) {
    loops.insert(loops.end(), more.begin(), more.end());
  };
  switch (variable.derivation) {
    case Derivation::inner:
      add(deciding_loops(nest, id - 1));
      [[fallthrough]];
    case Derivation::outer:
      add(loops_deciding_extent(nest, variable.source));
      break;
    case Derivation::merged:
      add(loops_deciding_extent(nest, variable.source));
      add(loops_deciding_extent(nest, variable.second_source));
      break;
    default:
      break;
  }
  return loops;
}

void verify_order(const tensor::Op& op, const Nest& nest, bool is_result) {
  for (int position = 0; position < std::ssize(nest.loops); ++position) {
    const Variable& loop = nest.variables[nest.loops[position]];
    if (loop.kind == LoopKind::task && (!is_result || position > 0 || loop.reduces)) {
      refuse(loop, "is bound to tasks, but is not the result's outermost output loop");
    }
    if (loop.kind == LoopKind::vector && position + 1 < std::ssize(nest.loops)) {
      refuse(loop, "is a vector, but is not innermost");
    }
    if (loop.is_static()) continue;
    if (position > 0 && nest.variables[nest.loops[position - 1]].is_static()) {
      refuse(loop, "is inside an unrolled loop");
    }
    if (loop.kind == LoopKind::thread || fixed_extent(op, nest, nest.loops[position])) continue;
    for (const int decider : loops_deciding_extent(nest, nest.loops[position])) {
      if (position_of(nest, decider) >= position) {
        refuse(loop, "is not inside the loops that decide its length");
      }
    }
  }
}

// Taking a merged loop apart needs the lengths of its parts, which no predicate can stand in for.
void verify_merges(const Nest& nest) {
  for (int id = 0; id < std::ssize(nest.variables); ++id) {
    if (nest.variables[id].derivation != Derivation::merged) continue;
    for (const int decider : loops_deciding_extent(nest, id)) {
      if (nest.variables[decider].is_static()) {
        refuse(nest.variables[id], "merges a loop whose length an unrolled or vector loop decides");
      }
      const auto is_not_inside = [&](int own) {
        return position_of(nest, own) <= position_of(nest, decider);
      };
      if (nest.variables[decider].kind == LoopKind::thread &&
          std::ranges::any_of(deciding_loops(nest, id), is_not_inside)) {
        refuse(nest.variables[id], "is not inside the thread loop that decides its length");
      }
    }
  }
}

void verify_accumulators(const Nest& nest) {
  if (nest.accumulates_from < 0) return;
  const int first = position_of(nest, nest.accumulates_from);
  const Variable& from = nest.variables[nest.accumulates_from];
  if (first < 0 || !from.reduces) refuse(from, "starts accumulators, but is no reduction loop");
  if (first > 0 && nest.variables[nest.loops[first - 1]].is_static()) {
    refuse(from, "starts accumulators inside an unrolled loop");
  }
  for (int position = first; position < std::ssize(nest.loops); ++position) {
    const Variable& loop = nest.variables[nest.loops[position]];
    if (!loop.reduces && !loop.is_static() && loop.kind != LoopKind::thread) {
      refuse(loop, "indexes accumulators, but is neither unrolled nor a vector");
    }
  }
  for (const int id : nest.partial_loops) {
    const Variable& loop = nest.variables[id];
    if (!loop.reduces || !loop.is_static() || position_of(nest, id) < first) {
      refuse(loop, "is partial, but is no unrolled or vector reduction loop of the accumulators");
    }
  }
}

void verify_threads(const Schedule& schedule, Value stage) {
  const Nest& nest = schedule.nest(stage);
  const std::vector<int> threads = thread_loops(nest);
  const auto first_reduction =
      std::ranges::find_if(nest.loops, [&](int loop) { return nest.variables[loop].reduces; });
  for (int i = 0; i < std::ssize(threads); ++i) {
    const Variable& loop = nest.variables[threads[i]];
    if (!schedule.has_workgroups()) refuse(loop, "is bound to threads, but nothing to workgroups");
    if (runs_in_thread(schedule, stage)) refuse(loop, "is bound to threads inside a thread loop");
    if (position_of(nest, threads[i]) != position_of(nest, threads[0]) + i) {
      refuse(loop, "is bound to threads, but is not next to the others that are");
    }
    if (loop.reduces && nest.accumulates_from != *first_reduction) {
      refuse(loop, "reduces across threads, but accumulators do not hold the whole reduction");
    }
  }
}

void verify_space(const Schedule& schedule, Value stage) {
  const std::optional<MemorySpace>& space = schedule.nest(stage).space;
  if (!space) return;
  const bool may_share = schedule.has_workgroups() && !runs_in_thread(schedule, stage);
  if (stage == schedule.result() ||
      (*space != MemorySpace::private_ && (*space != MemorySpace::workgroup || !may_share))) {
    illegal("{} cannot be in {} memory where it is computed", stage_name(schedule, stage),
            tensor::space_name(*space));
  }
}

void verify_pipelines(const Schedule& schedule, Value stage) {
  const Nest& nest = schedule.nest(stage);
  const std::vector<int> threads = thread_loops(nest);
  for (const Pipeline& pipeline : nest.pipelines) {
    const Variable& loop = nest.variables[pipeline.loop];
    const int position = position_of(nest, pipeline.loop);
    if (!schedule.has_workgroups()) refuse(loop, "is pipelined, but only a GPU's loops can be");
    if (position < 0 || loop.kind != LoopKind::serial || runs_in_thread(schedule, stage) ||
        (!threads.empty() && position_of(nest, threads[0]) < position)) {
      refuse(loop, "is pipelined, but is no serial loop outside all thread loops");
    }
  }
}

void verify_fragments(const Schedule& schedule, Value stage) {
  const Nest& nest = schedule.nest(stage);
  const tensor::Op& op = schedule.group()[stage];
  const Variable& k = nest.variables[nest.loops.end()[-4]];
  const auto loads_from = [&](const tensor::Scalar& operand, MemorySpace space) {
    return operand->op == tensor::ScalarOp::load && space_of(schedule, operand->source) == space;
  };
  const auto [a, b] = tensor::match_reference(*nest.tile_operation, op.body).value();
  const bool rounds_own = a->op == tensor::ScalarOp::cast && a->operands[0]->type == DType::f32 &&
                          loads_from(a->operands[0], MemorySpace::private_);
  if ((!rounds_own && !loads_from(a, MemorySpace::workgroup)) ||
      !loads_from(b, MemorySpace::workgroup)) {
    refuse(k, "is tensorized in registers, but an operand is not in the memory that it needs");
  }
  const int side = nest.matrices.value().depth;
  if (!sym::exact_div(op.reduction.back(), side) ||
      !sym::exact_div(op.reduction_bound.value_or(0), side) ||
      !sym::exact_div(op.shape[op.vector_axis], side)) {
    refuse(k, "is tensorized, but may end inside a matrix");
  }
}

void verify_matrices(const Schedule& schedule, Value stage) {
  const Nest& nest = schedule.nest(stage);
  if (!nest.matrices) return;
  if (nest.has_fragments) return verify_fragments(schedule, stage);
  const tensor::Op& op = schedule.group()[stage];
  const auto inner = [&](int depth) { return nest.variables[nest.loops.end()[-depth]]; };
  const Variable k = inner(1);
  const auto is_shared = [&](Value value) {
    return space_of(schedule, value) == MemorySpace::workgroup;
  };
  const auto loads_shared = [&](const tensor::Scalar& operand) {
    return operand->op == tensor::ScalarOp::load && is_shared(operand->source);
  };
  const auto operands = tensor::match_reference(*nest.tile_operation, op.body);
  if (!is_shared(stage) || !operands || !std::ranges::all_of(*operands, loads_shared)) {
    refuse(k, "is tensorized, but its sum and operands are not stages in workgroup memory");
  }
  const auto is_serial = [&](int loop) { return nest.variables[loop].kind == LoopKind::serial; };
  if (inner(3).derivation != Derivation::axis || inner(2).derivation != Derivation::axis ||
      k.derivation != Derivation::inner || !std::ranges::all_of(nest.loops, is_serial) ||
      nest.variables[k.source].derivation != Derivation::reduction_axis) {
    refuse(k, "is tensorized, but not as part of a reduction axis inside two serial axes");
  }
  const Variable& whole = nest.variables[k.source];
  if (!whole.factor.is_constant() || !sym::exact_div(whole.factor, nest.matrices->depth) ||
      !sym::exact_div(op.reduction[whole.source], whole.factor) ||
      !sym::exact_div(op.reduction_bound.value_or(0), whole.factor)) {
    refuse(k, "is tensorized, but may end inside a matrix");
  }
}

// Whether `user` reads `stage` only as what a select on `condition` gives where that holds.
bool reads_only_if(const tensor::Op& user, Value stage, const tensor::Scalar& condition) {
  const auto is_read = [&](const tensor::Scalar& node) {
    return node->op == tensor::ScalarOp::load && node->source == stage;
  };
  const tensor::Scalar otherwise = tensor::rewrite(user.body, [&](tensor::ScalarNode node) {
    const bool is_guarded =
        node.op == tensor::ScalarOp::select && is_read(node.operands[1]) &&
        tensor::same(node.operands[0],
                     tensor::substitute(condition, tensor::at_indices(node.operands[1]->indices)));
    return is_guarded ? node.operands[2] : tensor::make(std::move(node));
  });
  return std::ranges::none_of(tensor::loads_in(otherwise), is_read);
}

void verify_condition(const Schedule& schedule, Value stage) {
  const tensor::Scalar& condition = schedule.nest(stage).condition;
  if (!condition) return;
  const std::string name = stage_name(schedule, stage);
  if (stage == schedule.result()) illegal("{} has a condition, but is no private stage", name);
  if (schedule.has_workgroups() && thread_loops(schedule.nest(stage)).empty()) {
    illegal("{} has a condition on a GPU, but no thread loop to test it in", name);
  }
  for (const tensor::Scalar& load : tensor::loads_in(condition)) {
    const std::optional<Loop>& place = schedule.nest(load->source).place;
    if (load->source >= stage || (place && !runs_inside(schedule, stage, *place))) {
      illegal("{} has a condition that is not computed before it", name);
    }
  }
  for (const tensor::Op& user : schedule.group().ops) {
    if (user.body && !reads_only_if(user, stage, condition)) {
      illegal("{} is read where its condition may be false", name);
    }
  }
}

// A thread that will turn out to be idle must not compute a stage for elements that do not exist.
void verify_place(const Nest& host, int id) {
  const Variable& loop = host.variables[id];
  const int position = position_of(host, id);
  if (position < 0 || loop.is_static()) {
    refuse(loop, "holds a stage, but is unrolled, a vector or no loop");
  }
  const std::vector<int> threads = thread_loops(host);
  if (threads.empty() || position < position_of(host, threads[0])) return;
  for (const int thread : threads) {
    std::vector<int> needed = loops_deciding_extent(host, thread);
    needed.push_back(thread);
    if (std::ranges::any_of(needed,
                            [&](int other) { return position_of(host, other) > position; })) {
      refuse(loop, "holds a stage before it is known which threads are idle");
    }
  }
}

}  // namespace

bool runs_inside(const Schedule& schedule, Value stage, Loop loop) {
  if (stage == loop.stage) return true;
  const std::optional<Loop>& place = schedule.nest(stage).place;
  if (!place) return false;
  if (place->stage != loop.stage) return runs_inside(schedule, place->stage, loop);
  const Nest& nest = schedule.nest(loop.stage);
  return position_of(nest, place->id) >= position_of(nest, loop.id);
}

void Schedule::verify() const {
  const Nest& last = nests_[result()];
  const bool has_tasks =
      !last.loops.empty() && last.variables[last.loops[0]].kind == LoopKind::task;
  for (Value stage = 0; stage < group_.size(); ++stage) {
    if (group_[stage].kind != tensor::OpKind::compute) continue;
    const Nest& nest = nests_[stage];
    verify_order(group_[stage], nest, stage == result());
    verify_merges(nest);
    verify_accumulators(nest);
    verify_threads(*this, stage);
    verify_space(*this, stage);
    verify_pipelines(*this, stage);
    verify_matrices(*this, stage);
    verify_condition(*this, stage);
    verify_compute_with(*this, stage);
    if (!nest.place && stage != result() && has_tasks) {
      illegal("{} is computed outside the tasks", stage_name(*this, stage));
    }
    if (nest.place) verify_place(nests_[nest.place->stage], nest.place->id);
    for (const Value operand : group_[stage].operands) {
      const std::optional<Loop>& place = nests_[operand].place;
      if (place && !runs_inside(*this, stage, *place) && !reads_after_loop(*this, stage, operand)) {
        const std::string read = stage_name(*this, operand);
        throw Illegal(read, fmt::format("{} reads {} outside {}, where that is computed",
                                        stage_name(*this, stage), read,
                                        nests_[place->stage].variables[place->id].name));
      }
    }
  }
}

}  // namespace anyshape::schedule
