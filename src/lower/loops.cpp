// Bounds inference, allocation and tails are parts of one walk from the outermost loop inwards, and
// not passes over a finished nest, because each version of a tail has regions of its own: a tile of
// 4 rows gets exactly 4 rows of accumulators.
//
// Unrolled and vector loops always run their full length, under predicates. A load takes a
// predicate only if it could otherwise leave its buffer, so padded panels are read without masks.

#include "lower/loops.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/analysis/access.h"
#include "kernel/software_pipelining.h"
#include "lower/arguments.h"
#include "lower/bounds_inference.h"
#include "lower/compute_with.h"
#include "lower/element.h"
#include "lower/half_pairs.h"
#include "lower/matrices.h"
#include "lower/reductions.h"
#include "lower/scope.h"
#include "lower/threads.h"
#include "schedule/compute_with.h"
#include "schedule/illegal.h"
#include "tensor/groups.h"
#include "tensor/strides.h"

namespace anyshape::lower {

using kernel::Block;
using schedule::Nest;
using tensor::Reducer;
using tensor::Scalar;
using tensor::Value;

namespace {

sym::Substitution positions_at(const Cursor& cursor, sym::Substitution positions) {
  for (int id = 0; id < std::ssize(cursor.nest().variables); ++id) {
    if (cursor.is_decided(id)) positions[cursor.variable(id).name] = cursor.value(id);
  }
  return positions;
}

void apply_pipelines(const schedule::Schedule& schedule, kernel::Kernel& kernel) {
  std::map<std::string, int64_t> loops;
  std::set<std::string> required;
  for (Value stage = 0; stage < schedule.group().size(); ++stage) {
    const Nest& nest = schedule.nest(stage);
    for (const auto& [loop, if_unable, ring] : nest.pipelines) {
      loops[nest.variables[loop].name] = ring;
      if (if_unable == schedule::IfUnable::refuse) required.insert(nest.variables[loop].name);
    }
  }
  if (loops.empty()) return;
  for (const auto& [loop, obstacle] : kernel::pipeline_loops(kernel, loops)) {
    if (required.contains(loop)) schedule::illegal("{} is pipelined, but {}", loop, obstacle);
  }
}

class Generator {
 public:
  explicit Generator(const schedule::Schedule& schedule) : schedule_(schedule) {}

  kernel::Kernel generate() {
    const tensor::Function& group = schedule_.group();
    Scope scope;
    for (Value stage = 0; stage < group.size(); ++stage) {
      const tensor::Op& op = group[stage];
      scope.regions.push_back(whole_region(op.shape));
      scope.storage.emplace_back();
      if (op.kind == tensor::OpKind::input) scope.storage.back() = add_argument(stage);
    }
    for (const Value stage : tensor::results_of(group)) {
      (stage == schedule_.result() ? scope.storage[stage] : stored_[stage]) = add_argument(stage);
    }
    kernel_.name = "kernel";
    kernel_.body = compute_stages(std::nullopt, scope);
    append(kernel_.body, run_stage(schedule_.result(), scope));
    if (schedule_.has_workgroups()) settle_threads(kernel_);
    kernel_.scalars = free_symbols(kernel_);
    apply_pipelines(schedule_, kernel_);
    pack_half_pairs(kernel_);
    return std::move(kernel_);
  }

 private:
  int add_buffer(Value stage, const std::string& suffix = {}) {
    kernel_.buffers.push_back({schedule::stage_name(schedule_, stage) + suffix,
                               schedule_.group()[stage].type, space_of(schedule_, stage)});
    return static_cast<int>(kernel_.buffers.size()) - 1;
  }

  Storage add_argument(Value value) {
    const tensor::Op& op = schedule_.group()[value];
    const int buffer = add_buffer(value, op.is_also_stored ? ".stored" : "");
    if (op.is_also_stored) kernel_.buffers[buffer].space = space_of(schedule_, schedule_.result());
    return {buffer, tensor::Shape(op.rank()), op.shape, tensor::strides_of(op)};
  }

  std::vector<Value> stages_at(const std::optional<schedule::Loop>& place) const {
    std::vector<Value> stages;
    for (Value stage = 0; stage < schedule_.result(); ++stage) {
      if (schedule_.group()[stage].kind == tensor::OpKind::compute &&
          schedule_.nest(stage).place == place) {
        stages.push_back(stage);
      }
    }
    return stages;
  }

  bool has_accumulators(schedule::Loop place) const {
    return std::ranges::any_of(stages_at(place),
                               [&](Value stage) { return schedule_.nest(stage).is_accumulator; });
  }

  Storage allocate(Value stage, Region region, Block& block, const std::string& suffix = {}) {
    region.resize(schedule_.group()[stage].rank());
    auto [storage, elements] = stage_storage(Cursor(schedule_, stage, std::move(region)),
                                             add_buffer(stage, suffix), space_of(schedule_, stage));
    block.push_back(kernel::allocate(storage.buffer, elements));
    return std::move(storage);
  }

  // `host` is in the loop that is their `place`, if they have one.
  Block compute_stages(const std::optional<schedule::Loop>& place, Scope& scope,
                       const Cursor* host = nullptr) {
    Block block;
    for (const Value stage : stages_at(place)) {
      if (place && schedule_.nest(stage).is_accumulator) {
        append(block, accumulate(stage, *host, place->id, scope));
        continue;
      }
      if (const auto shape = matrices_of(schedule_, stage)) {
        append(block, compute_in_matrices(stage, *shape, scope));
        continue;
      }
      append(block, start_accumulators_of(stage, scope));
      scope.storage[stage] = allocate(stage, scope.regions[stage], block);
      append(block, run_stage_if_needed(stage, scope));
      if (stored_.contains(stage)) {
        append(block, copy_outputs(cursor_of(stage, scope), scope.storage, stored_.at(stage)));
      }
    }
    return block;
  }

  Block start_accumulators_of(Value host, Scope& scope) {
    const std::vector<Value> stages = schedule::accumulators_of(schedule_, host);
    Block block;
    for (const Value stage : stages) {
      scope.storage[stage] = allocate(stage, scope.regions[stage], block);
    }
    for (const Value stage : stages) {
      append(block, start_accumulator(cursor_of(stage, scope), cursor_of(host, scope), scope));
    }
    return block;
  }

  // Adds the terms of the open iteration of the host's `loop` to the accumulator `stage`.
  Block accumulate(Value stage, const Cursor& host, int loop, Scope& scope) {
    const Cursor cursor = cursor_of(stage, scope);
    Block block;
    if (cursor.op().reducer == Reducer::max) {
      scope.earlier[stage] = allocate(stage, cursor.region(), block, ".earlier");
      append(block, copy_outputs(cursor, scope.storage, scope.earlier[stage]));
    }
    append(block, rescale(schedule_, cursor, host, loop, scope));
    append(block, run_stage(stage, scope));
    return block;
  }

  // A GPU tests the condition within the stage's thread loops, so that all threads reach its
  // barriers.
  Block run_stage_if_needed(Value stage, const Scope& scope) {
    if (schedule_.has_workgroups()) return run_stage(stage, scope);
    return if_needed(stage, scope, run_stage(stage, scope));
  }

  Block if_needed(Value stage, const Scope& scope, Block block) const {
    const Scalar& condition = schedule_.nest(stage).condition;
    if (!condition) return block;
    const Cursor cursor(schedule_, stage, scope.regions[stage]);
    const std::string name = schedule::stage_name(schedule_, stage);
    for (int axis = 0; axis < cursor.op().rank(); ++axis) {
      if (graph::uses_axis(condition, axis) && cursor.region()[axis].extent != 1) {
        schedule::illegal("{} has a condition that varies within the part that is computed", name);
      }
    }
    const sym::Expr is_needed = sym::symbol(name + ".needed", {0, 1});
    const Scalar value = element_at(cursor, condition, scope.storage, {});
    return {kernel::let_data(is_needed, tensor::cast(DType::i32, value)),
            kernel::branch(is_needed - 1, std::move(block))};
  }

  // A tensorized stage, or one of its operands.
  Block compute_in_matrices(Value stage, const target::MatrixShape& shape, Scope& scope) {
    const Cursor cursor(schedule_, stage, scope.regions[stage]);
    const auto [storage, elements] = matrix_storage(cursor, add_buffer(stage), shape);
    scope.storage[stage] = storage;
    if (!cursor.nest().matrices) {
      Block block{kernel::allocate(storage.buffer, elements)};
      append(block, run_stage(stage, scope));
      return block;
    }
    const MatrixSums sums(cursor, shape, kernel_);
    matrix_sums_.emplace(stage, sums);
    Block block = start_accumulators_of(stage, scope);
    append(block, sums.start());
    append(block, run_stage(stage, scope));
    matrix_sums_.erase(stage);
    // Only now, so that it can take the operands' place.
    block.push_back(kernel::allocate(storage.buffer, elements));
    append(block, sums.finish(storage));
    return block;
  }

  Cursor cursor_of(Value stage, const Scope& scope) const {
    Cursor cursor(schedule_, stage, scope.regions[stage]);
    cursor.enter_thread(scope.thread);
    return cursor;
  }

  Block run_stage(Value stage, const Scope& scope) {
    return run_from(cursor_of(stage, scope), 0, scope, nullptr);
  }

  // The loops of a stage from `position` inwards, after whatever has to start before them.
  Block run_from(const Cursor& cursor, size_t position, const Scope& scope,
                 const Accumulators* accumulators) {
    const Nest& nest = cursor.nest();
    if (position == nest.loops.size()) return {update(cursor, scope, accumulators)};
    if (nest.has_fragments && position + 4 == nest.loops.size()) {
      return multiply_fragments(cursor, scope.storage, *accumulators, kernel_);
    }
    if (nest.matrices && !nest.has_fragments) {
      return position + 3 < nest.loops.size()
                 ? run_loop(cursor, position, scope, nullptr)
                 : matrix_sums_.at(cursor.stage()).multiply(cursor, scope.storage);
    }
    Block block;
    if (starts_reduction(schedule_, cursor, position)) {
      block = start_reduction(cursor, position, scope.storage[cursor.stage()]);
    }
    if (!starts_accumulators(nest, position)) {
      append(block, run_loop(cursor, position, scope, accumulators));
      return block;
    }
    Cursor held = cursor;
    held.hold_threads();
    const Accumulators own(schedule_, held, position, kernel_);
    append(block, own.start());
    append(block, run_loop(held, position, scope, &own));
    append(block, own.finish(scope.storage[cursor.stage()]));
    return block;
  }

  // The loop at `position`, or all the thread loops from there.
  Block run_loop(const Cursor& cursor, size_t position, const Scope& scope,
                 const Accumulators* accumulators) {
    std::vector<int> loops{cursor.nest().loops[position]};
    const bool is_bound = cursor.variable(loops[0]).kind == kernel::LoopKind::thread;
    if (is_bound) loops = schedule::thread_loops(cursor.nest());
    const int loop = loops.back();
    const size_t next = position + loops.size();
    const schedule::Loop place{cursor.stage(), loop};
    const auto body = [&](const Cursor& inner) {
      Block block = prefetches(inner, loop, scope);
      if (stages_at(place).empty()) {
        append(block, run_from(inner, next, scope, accumulators));
        return block;
      }
      Scope narrowed{infer_bounds(schedule_, inner, loop, scope.regions), scope.storage,
                     positions_at(inner, scope.positions), inner.thread(), scope.earlier};
      append(block, compute_stages(place, narrowed, &inner));
      if (has_accumulators(place)) {
        append(block,
               rescale(schedule_, inner, inner, loop, narrowed, multiplier(inner, accumulators)));
      }
      append(block, run_from(inner, next, narrowed, accumulators));
      return block;
    };
    return open_loops(cursor, loops, [&](const Cursor& inner) {
      return is_bound ? if_needed(cursor.stage(), scope, body(inner)) : body(inner);
    });
  }

  // What multiplies the sums of the cursor's stage, if they are not in its storage.
  std::function<Block(const Element&)> multiplier(const Cursor& cursor,
                                                  const Accumulators* accumulators) const {
    if (accumulators != nullptr) return std::bind_front(&Accumulators::multiply_by, accumulators);
    const auto sums = matrix_sums_.find(cursor.stage());
    if (sums == matrix_sums_.end()) return {};
    return std::bind_front(&MatrixSums::multiply_by, &sums->second, std::cref(cursor));
  }

  static Block prefetches(const Cursor& cursor, int loop, const Scope& scope) {
    Block block;
    for (const schedule::Prefetch& prefetch : cursor.nest().prefetches) {
      if (prefetch.loop != loop) continue;
      sym::Substitution values = positions_at(cursor, scope.positions);
      values.merge(cursor.axes());
      block.push_back(kernel::prefetch(scope.storage[prefetch.operand].buffer,
                                       sym::substitute(prefetch.element, values), prefetch.reuse));
    }
    return block;
  }

  static kernel::Statement update(const Cursor& cursor, const Scope& scope,
                                  const Accumulators* accumulators) {
    const std::vector<Predicate> reducing = cursor.predicates(true);
    std::vector<Predicate> all = cursor.predicates(false);
    all.insert(all.end(), reducing.begin(), reducing.end());
    const Scalar value = element_at(cursor, cursor.op().body, scope.storage, all);
    const Reducer reducer =
        graph::long_axes(cursor.op().reduction).empty() ? Reducer::none : cursor.op().reducer;
    if (accumulators == nullptr) {
      return store_at(cursor, scope.storage[cursor.stage()], value, reducer, all);
    }
    // An accumulator beyond the last output is never read, so it may take anything.
    std::vector<sym::Expr> guards;
    for (const Predicate& predicate : graph::checks_indices(value) ? all : reducing) {
      guards.push_back(predicate.condition);
    }
    return accumulators->add(cursor, value, std::move(guards));
  }

  const schedule::Schedule& schedule_;
  kernel::Kernel kernel_;
  std::map<Value, Storage> stored_;          ///< The arguments for the stages that are also stored.
  std::map<Value, MatrixSums> matrix_sums_;  ///< Of the tensorized stages whose loops are open.
};

}  // namespace

kernel::Kernel generate_loops(const schedule::Schedule& schedule) {
  schedule.verify();
  return Generator(schedule).generate();
}

}  // namespace anyshape::lower
