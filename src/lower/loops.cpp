#include "lower/loops.h"

#include <map>
#include <set>

#include "graph/analysis/access.h"
#include "kernel/software_pipelining.h"
#include "lower/arguments.h"
#include "lower/bounds_inference.h"
#include "lower/element.h"
#include "lower/matrices.h"
#include "lower/reductions.h"
#include "lower/threads.h"
#include "schedule/illegal.h"
#include "tensor/strides.h"

namespace anyshape::lower {

using kernel::Block;
using schedule::Nest;
using tensor::Reducer;
using tensor::Scalar;
using tensor::Value;

namespace {

/// What the enclosing loops have settled.
struct Scope {
  std::vector<Region> regions;
  std::vector<Storage> storage;
  /// The variables of enclosing stages, for prefetches.
  sym::Substitution positions;
  std::optional<sym::Expr> thread;
};

sym::Substitution positions_at(const Cursor& cursor, sym::Substitution positions) {
  for (int id = 0; id < std::ssize(cursor.nest().variables); ++id) {
    if (cursor.is_decided(id)) positions[cursor.variable(id).name] = cursor.value(id);
  }
  return positions;
}

void apply_pipelines(const schedule::Schedule& schedule, kernel::Kernel& kernel) {
  std::set<std::string> loops;
  std::set<std::string> required;
  for (Value stage = 0; stage < schedule.group().size(); ++stage) {
    const Nest& nest = schedule.nest(stage);
    for (const auto& [loop, if_unable] : nest.pipelines) {
      loops.insert(nest.variables[loop].name);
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
      if (op.kind == tensor::OpKind::input || stage == schedule_.result()) {
        scope.storage.back() = {add_buffer(stage), tensor::Shape(op.rank()), op.shape,
                                tensor::strides_of(op)};
      }
    }
    kernel_.name = "kernel";
    kernel_.body = compute_stages(std::nullopt, scope);
    append(kernel_.body, run_stage(schedule_.result(), scope));
    if (schedule_.has_workgroups()) settle_threads(kernel_);
    kernel_.scalars = free_symbols(kernel_);
    apply_pipelines(schedule_, kernel_);
    return std::move(kernel_);
  }

 private:
  int add_buffer(Value stage) {
    kernel_.buffers.push_back({schedule::stage_name(schedule_, stage),
                               schedule_.group()[stage].type, space_of(schedule_, stage)});
    return static_cast<int>(kernel_.buffers.size()) - 1;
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

  Block compute_stages(const std::optional<schedule::Loop>& place, Scope& scope) {
    Block block;
    for (const Value stage : stages_at(place)) {
      if (const auto shape = matrices_of(schedule_, stage)) {
        append(block, compute_in_matrices(stage, *shape, scope));
        continue;
      }
      auto [storage, elements] = stage_storage(Cursor(schedule_, stage, scope.regions[stage]),
                                               add_buffer(stage), space_of(schedule_, stage));
      block.push_back(kernel::allocate(storage.buffer, elements));
      scope.storage[stage] = std::move(storage);
      append(block, run_stage_if_needed(stage, scope));
    }
    return block;
  }

  Block run_stage_if_needed(Value stage, const Scope& scope) {
    const Scalar& condition = schedule_.nest(stage).condition;
    if (!condition) return run_stage(stage, scope);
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
            kernel::branch(is_needed - 1, run_stage(stage, scope))};
  }

  // A tensorized stage, or one of its operands.
  Block compute_in_matrices(Value stage, const target::MatrixShape& shape, Scope& scope) {
    const Cursor cursor(schedule_, stage, scope.regions[stage]);
    const auto [storage, elements] = matrix_storage(cursor, add_buffer(stage), shape);
    scope.storage[stage] = storage;
    if (!cursor.nest().matrices) {
      return pack_float16_pairs(kernel_, storage.buffer, elements, run_stage(stage, scope));
    }
    const MatrixSums sums(cursor, shape, kernel_);
    matrix_sums_.emplace(stage, sums);
    Block block = sums.start();
    append(block, run_stage(stage, scope));
    matrix_sums_.erase(stage);
    // Only now, so that it can take the operands' place.
    block.push_back(kernel::allocate(storage.buffer, elements));
    append(block, sums.finish(storage));
    return block;
  }

  Block run_stage(Value stage, const Scope& scope) {
    Cursor cursor(schedule_, stage, scope.regions[stage]);
    cursor.enter_thread(scope.thread);
    return run_from(cursor, 0, scope, nullptr);
  }

  // The loops of a stage from `position` inwards, after whatever has to start before them.
  Block run_from(const Cursor& cursor, size_t position, const Scope& scope,
                 const Accumulators* accumulators) {
    const Nest& nest = cursor.nest();
    if (position == nest.loops.size()) return {update(cursor, scope, accumulators)};
    if (nest.matrices) {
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
    if (cursor.variable(loops[0]).kind == kernel::LoopKind::thread) {
      loops = schedule::thread_loops(cursor.nest());
    }
    const int loop = loops.back();
    const size_t next = position + loops.size();
    const schedule::Loop place{cursor.stage(), loop};
    return open_loops(cursor, loops, [&](const Cursor& inner) {
      Block block = prefetches(inner, loop, scope);
      if (stages_at(place).empty()) {
        append(block, run_from(inner, next, scope, accumulators));
        return block;
      }
      Scope narrowed{infer_bounds(schedule_, inner, loop, scope.regions), scope.storage,
                     positions_at(inner, scope.positions), inner.thread()};
      append(block, compute_stages(place, narrowed));
      append(block, run_from(inner, next, narrowed, accumulators));
      return block;
    });
  }

  static Block prefetches(const Cursor& cursor, int loop, const Scope& scope) {
    Block block;
    for (const schedule::Prefetch& prefetch : cursor.nest().prefetches) {
      if (prefetch.loop != loop) continue;
      sym::Substitution values = positions_at(cursor, scope.positions);
      values.merge(cursor.axes());
      block.push_back(kernel::prefetch(scope.storage[prefetch.operand].buffer,
                                       sym::substitute(prefetch.element, values)));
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
  std::map<Value, MatrixSums> matrix_sums_;  ///< Of the tensorized stages whose loops are open.
};

}  // namespace

kernel::Kernel generate_loops(const schedule::Schedule& schedule) {
  schedule.verify();
  return Generator(schedule).generate();
}

}  // namespace anyshape::lower
