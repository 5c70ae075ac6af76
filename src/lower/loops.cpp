#include "lower/loops.h"

#include <algorithm>
#include <span>

#include "graph/access.h"
#include "lower/arguments.h"
#include "lower/element.h"
#include "lower/regions.h"
#include "lower/tails.h"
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
  std::vector<Box> boxes;
  std::vector<Storage> storage;
  /// The variables of enclosing stages, for prefetches.
  sym::Substitution positions;
};

/// The private accumulators of an `rfactor`: one for each turn of `loops`.
struct Accumulators {
  int buffer = -1;
  std::vector<int> loops;
  /// As they were allocated: a loop may be shorter in the last piece of its split.
  tensor::Shape capacities;
};

sym::Expr accumulator_index(const Cursor& cursor, const Accumulators& accumulators) {
  sym::Expr index;
  for (size_t i = 0; i < accumulators.loops.size(); ++i) {
    index = index * accumulators.capacities[i] + cursor.value(accumulators.loops[i]);
  }
  return index;
}

sym::Substitution positions_at(const Cursor& cursor, sym::Substitution positions) {
  for (int id = 0; id < std::ssize(cursor.nest().variables); ++id) {
    if (cursor.is_decided(id)) positions[cursor.variable(id).name] = cursor.value(id);
  }
  return positions;
}

// Opens `loops` around `inside`. Predicates only cut a run of turns short, so an unrolled or vector
// loop that may have no turn at all gets a branch.
Block open_loops(const Cursor& cursor, std::span<const int> loops, const Inside& inside) {
  if (loops.empty()) return inside(cursor);
  Block block = open_loop(cursor, loops[0], [&](const Cursor& inner) {
    return open_loops(inner, loops.subspan(1), inside);
  });
  const auto extent = cursor.extent(loops[0]);
  if (!cursor.variable(loops[0]).is_static() || !extent) return block;
  return only_if(*extent - 1, std::move(block));
}

std::vector<int> loops_from(const Cursor& cursor, size_t position,
                            const std::function<bool(int)>& wanted) {
  const std::vector<int>& all = cursor.nest().loops;
  std::vector<int> loops;
  std::copy_if(all.begin() + static_cast<std::ptrdiff_t>(position), all.end(),
               std::back_inserter(loops), wanted);
  return loops;
}

bool is_partial(const Nest& nest, int loop) {
  return std::count(nest.partial_loops.begin(), nest.partial_loops.end(), loop) > 0;
}

int first_reduction_loop(const Nest& nest) {
  const auto found = std::find_if(nest.loops.begin(), nest.loops.end(),
                                  [&](int loop) { return nest.variables[loop].reduces; });
  return found == nest.loops.end() ? -1 : *found;
}

// Whether the accumulators hold whole results, which then need no start of their own.
bool accumulates_all(const Nest& nest) {
  return nest.accumulates_from == first_reduction_loop(nest) &&
         std::none_of(nest.partial_loops.begin(), nest.partial_loops.end(), [&](int loop) {
           return nest.variables[loop].kind == kernel::LoopKind::vector;
         });
}

class Generator {
 public:
  explicit Generator(const schedule::Schedule& schedule) : schedule_(schedule) {}

  kernel::Kernel generate() {
    const tensor::Function& group = schedule_.group();
    Scope scope;
    for (Value stage = 0; stage < group.size(); ++stage) {
      const tensor::Op& op = group[stage];
      scope.boxes.push_back(whole_box(op.shape));
      scope.storage.emplace_back();
      if (op.kind == tensor::OpKind::input || stage == schedule_.result()) {
        scope.storage.back() = {add_buffer(stage, "", MemorySpace::host), tensor::Shape(op.rank()),
                                op.shape, tensor::strides_of(op)};
      }
    }
    kernel_.name = "kernel";
    kernel_.body = compute_stages(std::nullopt, scope);
    append(kernel_.body, run_stage(schedule_.result(), scope));
    kernel_.scalars = free_symbols(kernel_);
    return std::move(kernel_);
  }

 private:
  int add_buffer(Value stage, const std::string& suffix, MemorySpace space) {
    kernel_.buffers.push_back(
        {schedule::stage_name(schedule_, stage) + suffix, schedule_.group()[stage].type, space});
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
      auto [storage, elements] = private_storage(Cursor(schedule_, stage, scope.boxes[stage]),
                                                 add_buffer(stage, "", MemorySpace::private_));
      block.push_back(kernel::allocate(storage.buffer, elements));
      scope.storage[stage] = std::move(storage);
      append(block, run_stage(stage, scope));
    }
    return block;
  }

  Block run_stage(Value stage, const Scope& scope) {
    return run_from(Cursor(schedule_, stage, scope.boxes[stage]), 0, scope, {});
  }

  // The loops of a stage from `position` inwards, after whatever has to start before them.
  Block run_from(const Cursor& cursor, size_t position, const Scope& scope,
                 const Accumulators& accumulators) {
    const Nest& nest = cursor.nest();
    if (position == nest.loops.size()) return {update(cursor, scope, accumulators)};
    const int loop = nest.loops[position];
    Block block;
    if (loop == first_reduction_loop(nest) && !accumulates_all(nest)) {
      block = start_reduction(cursor, position, scope);
    }
    append(block, loop == nest.accumulates_from ? accumulate(cursor, position, scope)
                                                : run_loop(cursor, position, scope, accumulators));
    return block;
  }

  Block run_loop(const Cursor& cursor, size_t position, const Scope& scope,
                 const Accumulators& accumulators) {
    const int loop = cursor.nest().loops[position];
    const schedule::Loop place{cursor.stage(), loop};
    return open_loops(cursor, std::span(&loop, 1), [&](const Cursor& inner) {
      Block block = prefetches(inner, loop, scope);
      if (stages_at(place).empty()) {
        append(block, run_from(inner, position + 1, scope, accumulators));
        return block;
      }
      Scope narrowed{narrow_boxes(schedule_, inner, loop, scope.boxes), scope.storage,
                     positions_at(inner, scope.positions)};
      append(block, compute_stages(place, narrowed));
      append(block, run_from(inner, position + 1, narrowed, accumulators));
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

  static Block start_reduction(const Cursor& cursor, size_t position, const Scope& scope) {
    const std::vector<int> loops =
        loops_from(cursor, position, [&](int loop) { return !cursor.variable(loop).reduces; });
    return open_loops(cursor, loops, [&](const Cursor& inner) {
      return Block{store_at(inner, scope.storage[inner.stage()],
                            tensor::identity(inner.op().reducer, inner.op().type), Reducer::none,
                            inner.predicates(false))};
    });
  }

  Block accumulate(const Cursor& cursor, size_t position, const Scope& scope) {
    const Nest& nest = cursor.nest();
    Accumulators accumulators{add_buffer(cursor.stage(), ".partial", MemorySpace::private_),
                              loops_from(cursor, position, [&](int loop) {
                                return !cursor.variable(loop).reduces || is_partial(nest, loop);
                              })};
    for (const int loop : accumulators.loops) {
      accumulators.capacities.push_back(cursor.capacity(loop));
    }

    Block block{kernel::allocate(accumulators.buffer, sym::product(accumulators.capacities))};
    append(block, open_loops(cursor, accumulators.loops, [&](const Cursor& inner) {
             return Block{kernel::store(accumulators.buffer, accumulator_index(inner, accumulators),
                                        tensor::identity(inner.op().reducer, inner.op().type))};
           }));
    append(block, run_loop(cursor, position, scope, accumulators));

    std::vector<int> kept;
    std::vector<int> folded;
    for (const int loop : accumulators.loops) {
      const bool folds =
          is_partial(nest, loop) && cursor.variable(loop).kind == kernel::LoopKind::unrolled;
      (folds ? folded : kept).push_back(loop);
    }
    append(block, open_loops(cursor, kept, [&](const Cursor& inner) {
             return Block{store_at(inner, scope.storage[inner.stage()],
                                   fold_accumulators(inner, accumulators, folded),
                                   accumulates_all(nest) ? Reducer::none : inner.op().reducer,
                                   inner.predicates(false))};
           }));
    return block;
  }

  // Combines the accumulators over all turns of `loops`.
  static Scalar fold_accumulators(Cursor cursor, const Accumulators& accumulators,
                                  std::span<const int> loops) {
    const tensor::Op& op = cursor.op();
    if (loops.empty()) {
      return tensor::load(accumulators.buffer, op.type, {accumulator_index(cursor, accumulators)});
    }
    Scalar result = tensor::identity(op.reducer, op.type);
    for (int64_t turn = 0; turn < cursor.capacity(loops[0]).offset(); ++turn) {
      cursor.open(loops[0], turn);
      const Scalar part = fold_accumulators(cursor, accumulators, loops.subspan(1));
      result = turn == 0 ? part : tensor::combine(op.reducer, result, part);
    }
    return result;
  }

  static kernel::Statement update(const Cursor& cursor, const Scope& scope,
                                  const Accumulators& accumulators) {
    const std::vector<Predicate> reducing = cursor.predicates(true);
    std::vector<Predicate> all = cursor.predicates(false);
    all.insert(all.end(), reducing.begin(), reducing.end());
    const Scalar value = element_at(cursor, scope.storage, all);
    const Reducer reducer =
        first_reduction_loop(cursor.nest()) < 0 ? Reducer::none : cursor.op().reducer;
    if (accumulators.buffer < 0) {
      return store_at(cursor, scope.storage[cursor.stage()], value, reducer, all);
    }
    // An accumulator beyond the last output is never read, so it may take anything.
    std::vector<sym::Expr> guards;
    for (const Predicate& predicate : graph::checks_indices(value) ? all : reducing) {
      guards.push_back(predicate.condition);
    }
    return kernel::store(accumulators.buffer, accumulator_index(cursor, accumulators), value,
                         reducer, std::move(guards));
  }

  const schedule::Schedule& schedule_;
  kernel::Kernel kernel_;
};

}  // namespace

kernel::Kernel generate_loops(const schedule::Schedule& schedule) {
  schedule.verify();
  return Generator(schedule).generate();
}

}  // namespace anyshape::lower
