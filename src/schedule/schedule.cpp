#include "schedule/schedule.h"

#include <algorithm>

#include "base/error.h"
#include "schedule/illegal.h"
#include "tensor/spaces.h"
#include "tensor/strides.h"

namespace anyshape::schedule {

using kernel::LoopKind;
using tensor::Value;

std::string stage_name(const Schedule& schedule, Value stage) {
  const std::string& given = schedule.group()[stage].name;
  if (!given.empty()) return given;
  return stage == schedule.result() ? "out" : "t" + std::to_string(stage);
}

std::vector<int> deciding_loops(const Nest& nest, int variable) {
  const int successor = nest.variables[variable].successor;
  if (successor < 0)
    return position_of(nest, variable) < 0 ? std::vector<int>{} : std::vector{variable};
  std::vector<int> loops = deciding_loops(nest, successor);
  if (nest.variables[successor].derivation == Derivation::outer) {
    const std::vector<int> inner = deciding_loops(nest, successor + 1);
    loops.insert(loops.end(), inner.begin(), inner.end());
  }
  return loops;
}

int position_of(const Nest& nest, int loop) {
  const auto found = std::find(nest.loops.begin(), nest.loops.end(), loop);
  return found == nest.loops.end() ? -1 : static_cast<int>(found - nest.loops.begin());
}

std::vector<int> thread_loops(const Nest& nest) {
  std::vector<int> loops = nest.loops;
  std::erase_if(loops, [&](int loop) { return nest.variables[loop].kind != LoopKind::thread; });
  return loops;
}

bool runs_in_thread(const Schedule& schedule, Value stage) {
  const std::optional<Loop>& place = schedule.nest(stage).place;
  if (!place) return false;
  const Nest& host = schedule.nest(place->stage);
  const std::vector<int> threads = thread_loops(host);
  return (!threads.empty() && position_of(host, threads[0]) <= position_of(host, place->id)) ||
         runs_in_thread(schedule, place->stage);
}

std::optional<MemorySpace> infer_space(const Schedule& schedule, Value stage, bool must_infer) {
  const bool is_gpu = schedule.has_workgroups();
  const MemorySpace local =
      is_gpu && !runs_in_thread(schedule, stage) ? MemorySpace::workgroup : MemorySpace::private_;
  tensor::SpaceSite site{.explicit_space = schedule.nest(stage).space, .compute_space = local};
  if (!must_infer) site.default_space = local;
  // The Plan gives a kernel its arguments in the memory of its device.
  if (stage == schedule.result() || schedule.group()[stage].kind == tensor::OpKind::input) {
    site.explicit_space = is_gpu ? MemorySpace::device : MemorySpace::host;
  }
  return tensor::infer_space(schedule.group(), stage, site, [&](Value source) {
    return infer_space(schedule, source, must_infer);
  });
}

MemorySpace space_of(const Schedule& schedule, Value stage) {
  return infer_space(schedule, stage, false).value();
}

Schedule::Schedule(tensor::Function group) : group_(std::move(group)), nests_(group_.size()) {
  for (Value stage = 0; stage < group_.size(); ++stage) {
    const tensor::Op& op = group_[stage];
    if (op.kind == tensor::OpKind::input) continue;
    if (op.kind != tensor::OpKind::compute) {
      internal_error("illegal schedule: %{} is neither an input nor a compute", stage);
    }
    Nest& nest = nests_[stage];
    const std::string prefix = stage_name(*this, stage) + ".";
    for (int axis = 0; axis < op.rank(); ++axis) {
      derive(stage, {prefix + tensor::output_axis_name(axis), Derivation::axis, axis});
    }
    for (const int axis : tensor::axis_order(op.shape, tensor::strides_of(op))) {
      if (op.shape[axis] != 1) nest.loops.push_back(axis);
    }
    for (int axis = 0; axis < std::ssize(op.reduction); ++axis) {
      const Loop loop = derive(stage, {prefix + tensor::reduction_axis_name(axis),
                                       Derivation::reduction_axis, axis, -1, true});
      if (op.reduction[axis] != 1) nest.loops.push_back(loop.id);
    }
  }
}

Loop Schedule::reduction_axis(Value stage, int axis) const {
  return {stage, group_[stage].rank() + axis};
}

std::vector<Loop> Schedule::loops(Value stage) const {
  std::vector<Loop> loops;
  for (const int id : nests_[stage].loops) loops.push_back({stage, id});
  return loops;
}

Variable& Schedule::leaf(Loop loop) {
  Variable& variable = nests_.at(loop.stage).variables.at(loop.id);
  if (position_of(nests_[loop.stage], loop.id) < 0) {
    illegal("{} is not a loop", variable.name);
  }
  return variable;
}

Loop Schedule::derive(Value stage, Variable variable) {
  std::vector<Variable>& variables = nests_[stage].variables;
  variables.push_back(std::move(variable));
  return {stage, static_cast<int>(variables.size()) - 1};
}

Loop Schedule::outermost_unit_loop(Value stage) {
  const std::string name =
      fmt::format("{}.u{}", stage_name(*this, stage), nests_[stage].variables.size());
  const Loop loop = derive(stage, {name, Derivation::unit});
  nests_[stage].loops.insert(nests_[stage].loops.begin(), loop.id);
  return loop;
}

void Schedule::rename(Loop loop, std::string name) {
  nests_[loop.stage].variables[loop.id].name = std::move(name);
}

Split Schedule::split(Loop loop, const sym::Expr& factor, Tail tail) {
  const Variable whole = leaf(loop);
  if (whole.kind != LoopKind::serial) {
    illegal("{} is split after it was given its kind", whole.name);
  }
  if (factor.range().min < 1 || (tail != Tail::guard && !factor.is_constant())) {
    illegal("{} needs a positive factor, and a constant one to peel", whole.name);
  }
  const Split halves{
      derive(loop.stage, {whole.name + "o", Derivation::outer, loop.id, -1, whole.reduces}),
      derive(loop.stage, {whole.name + "i", Derivation::inner, loop.id, -1, whole.reduces})};
  Variable& variable = leaf(loop);
  variable.successor = halves.outer.id;
  variable.factor = factor;
  variable.tail = tail;
  Nest& nest = nests_[loop.stage];
  const int position = position_of(nest, loop.id);
  nest.loops[position] = halves.outer.id;
  nest.loops.insert(nest.loops.begin() + position + 1, halves.inner.id);
  return halves;
}

Loop Schedule::merge(const std::vector<Loop>& loops) {
  Loop outer = loops.at(0);
  Nest& nest = nests_[outer.stage];
  for (size_t i = 1; i < loops.size(); ++i) {
    const Loop inner = loops[i];
    const bool reduces = leaf(outer).reduces;
    if (inner.stage != outer.stage || inner == outer || leaf(inner).reduces != reduces) {
      illegal("{} and {} are not two loops of one stage and sort", leaf(outer).name,
              leaf(inner).name);
    }
    for (const Loop part : {outer, inner}) {
      if (leaf(part).kind == LoopKind::serial) continue;
      illegal("{} is merged after it was given its kind", leaf(part).name);
    }
    const std::string name =
        fmt::format("{}.m{}", stage_name(*this, outer.stage), nest.variables.size());
    const Loop merged =
        derive(outer.stage, {name, Derivation::merged, outer.id, inner.id, reduces});
    leaf(outer).successor = merged.id;
    leaf(inner).successor = merged.id;
    nest.loops[position_of(nest, outer.id)] = merged.id;
    std::erase(nest.loops, inner.id);
    outer = merged;
  }
  return outer;
}

void Schedule::reorder(const std::vector<Loop>& loops) {
  if (loops.empty()) return;
  Nest& nest = nests_[loops[0].stage];
  std::vector<int> places;
  for (const Loop loop : loops) {
    const std::string& name = leaf(loop).name;
    const int place = position_of(nest, loop.id);
    if (loop.stage != loops[0].stage || std::count(places.begin(), places.end(), place) > 0) {
      illegal("{} is of another stage, or is named twice", name);
    }
    places.push_back(place);
  }
  std::sort(places.begin(), places.end());
  for (size_t i = 0; i < loops.size(); ++i) nest.loops[places[i]] = loops[i].id;
}

void Schedule::compute_at(Value stage, Loop loop) {
  if (group_[stage].kind != tensor::OpKind::compute || loop.stage <= stage) {
    illegal("{} is not computed before the stage of {}", stage_name(*this, stage), leaf(loop).name);
  }
  nests_[stage].place = loop;
  nests_[stage].is_accumulator = false;
}

void Schedule::compute_with(Value stage, Loop loop) {
  compute_at(stage, loop);
  nests_[stage].is_accumulator = true;
}

void Schedule::compute_if(Value stage, tensor::Scalar condition) {
  nests_[stage].condition = std::move(condition);
}

void Schedule::compute_whole(Value stage, int axis) { nests_[stage].whole_axes.push_back(axis); }

void Schedule::pad_rows(Value stage, int64_t lanes) { nests_[stage].padded_row_lanes = lanes; }

void Schedule::rfactor(Loop from, const std::vector<Loop>& partial) {
  Nest& nest = nests_[from.stage];
  nest.accumulates_from = from.id;
  nest.partial_loops.clear();
  for (const Loop loop : partial) nest.partial_loops.push_back(loop.id);
}

void Schedule::bind_tasks(Loop loop) { leaf(loop).kind = LoopKind::task; }

void Schedule::bind_workgroups(Loop loop) {
  bind_tasks(loop);
  has_workgroups_ = true;
}

void Schedule::bind_threads(const std::vector<Loop>& loops) {
  reorder(loops);
  for (const Loop loop : loops) leaf(loop).kind = LoopKind::thread;
}

void Schedule::store_in(Value stage, MemorySpace space) { nests_[stage].space = space; }

void Schedule::unroll(Loop loop) { leaf(loop).kind = LoopKind::unrolled; }

void Schedule::vectorize(Loop loop) { leaf(loop).kind = LoopKind::vector; }

void Schedule::prefetch(Loop loop, Value operand, const sym::Expr& element, kernel::Reuse reuse) {
  nests_[loop.stage].prefetches.push_back({loop.id, operand, element, reuse});
}

void Schedule::pipeline(Loop loop, int64_t depth, IfUnable if_unable) {
  const std::string& name = leaf(loop).name;
  if (depth != 2) {
    illegal("{} is pipelined to the depth {}, but only the depth 2 is implemented", name, depth);
  }
  nests_[loop.stage].pipelines.push_back({loop.id, if_unable});
}

void Schedule::pipeline_copies(Loop loop, int64_t depth, const target::Target& target) {
  if (depth < 2) illegal("{} is pipelined to the depth {}, but needs 2", leaf(loop).name, depth);
  const int64_t ring = target.has(target::async_copy_feature) ? depth : 0;
  nests_[loop.stage].pipelines.push_back({loop.id, IfUnable::skip, ring});
}

sym::Expr Schedule::position(Loop loop) const {
  return sym::symbol(nests_[loop.stage].variables[loop.id].name);
}

sym::Expr Schedule::parameter(const sym::Expr& value, int64_t most) {
  sym::Expr clamped = sym::max(sym::min(value, most), 1);
  if (clamped.is_constant()) return clamped;
  sym::Expr symbol = sym::symbol("p." + std::to_string(parameters_.size()), {1, most});
  parameters_.push_back({symbol, clamped});
  return symbol;
}

}  // namespace anyshape::schedule
