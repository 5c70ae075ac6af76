#include "lower/threads.h"

#include <algorithm>
#include <set>

#include "schedule/illegal.h"
#include "target/target.h"

namespace anyshape::lower {

using kernel::Block;
using kernel::LoopKind;
using kernel::Statement;
using kernel::StatementKind;

namespace {

bool is_thread_loop(const Statement& statement) {
  return statement.kind == StatementKind::loop && statement.loop == LoopKind::thread;
}

// Whether one thread can run `block` for all: it shares results, and leaves nothing private behind.
bool is_for_one_thread(const kernel::Kernel& kernel, const Block& block) {
  bool shares = false;
  bool needs_all = false;
  std::set<int> own;
  kernel::visit(block, [&](const Statement& statement) {
    needs_all = needs_all || statement.loop == LoopKind::task || is_thread_loop(statement) ||
                statement.kind == StatementKind::reduce;
    const bool is_private = kernel.buffers[statement.buffer].space == MemorySpace::private_;
    if (statement.kind == StatementKind::allocate) {
      own.insert(statement.buffer);
      needs_all = needs_all || !is_private;
    } else if (statement.kind == StatementKind::store) {
      shares = shares || !is_private;
      needs_all = needs_all || (is_private && !own.contains(statement.buffer));
    }
  });
  return shares && !needs_all;
}

void elect_writers(const kernel::Kernel& kernel, Block& block) {
  for (Statement& statement : block) {
    if (is_thread_loop(statement)) continue;
    if (Block alone{statement}; is_for_one_thread(kernel, alone)) {
      statement = kernel::loop(LoopKind::thread, sym::symbol("writer"), 1, std::move(alone));
    } else {
      elect_writers(kernel, statement.body);
      elect_writers(kernel, statement.otherwise);
    }
  }
}

Block open_threads(const Cursor& cursor, std::span<const int> loops, const Inside& inside) {
  const ThreadGrid grid = thread_grid(cursor, loops);
  const std::string name = cursor.variable(loops[0]).name + (loops.size() == 1 ? "" : ".thread");
  const sym::Expr thread = grid.count == 1 ? sym::symbol(name) : sym::index(name, grid.count);

  Cursor inner = cursor;
  Block body;
  sym::Expr number;
  for (size_t i = 0; i < loops.size(); ++i) {
    const sym::Expr iteration = sym::index(cursor.variable(loops[i]).name, grid.capacities[i]);
    if (loops.size() > 1 && !iteration.is_constant()) {
      body.push_back(kernel::let(
          iteration, sym::mod(sym::floor_div(thread, grid.strides[i]), grid.capacities[i])));
    }
    inner.open(loops[i], iteration);
    number += iteration * grid.strides[i];
  }
  inner.enter_thread(number);
  append(body, settle(inner, inside));
  return {kernel::loop(LoopKind::thread, thread, grid.count, std::move(body))};
}

}  // namespace

ThreadGrid thread_grid(const Cursor& cursor, std::span<const int> loops) {
  ThreadGrid grid{std::vector<int64_t>(loops.size()), std::vector<int64_t>(loops.size())};
  for (size_t i = loops.size(); i-- > 0;) {
    const auto capacity = cursor.capacity(loops[i]).constant();
    if (!capacity || *capacity * grid.count > target::most_workgroup_threads) {
      schedule::illegal("{} is bound to threads, but may need more than {} of them",
                        cursor.variable(loops[i]).name, target::most_workgroup_threads);
    }
    grid.capacities[i] = std::max<int64_t>(*capacity, 1);
    grid.strides[i] = grid.count;
    grid.count *= grid.capacities[i];
  }
  return grid;
}

Block open_loops(const Cursor& cursor, std::span<const int> loops, const Inside& inside) {
  if (loops.empty()) return inside(cursor);
  const auto is_bound = [&](int loop) { return cursor.variable(loop).kind == LoopKind::thread; };
  const size_t bound = std::ranges::find_if_not(loops, is_bound) - loops.begin();
  const Inside rest = [&](const Cursor& inner) {
    return open_loops(inner, loops.subspan(std::max<size_t>(bound, 1)), inside);
  };
  if (bound > 0) return open_threads(cursor, loops.first(bound), rest);
  // Predicates only cut a run of iterations short, so a loop that may have no iteration at all gets
  // a branch.
  Block block = open_loop(cursor, loops[0], rest);
  const auto extent = cursor.extent(loops[0]);
  if (!cursor.variable(loops[0]).is_static() || !extent) return block;
  return only_if(*extent - 1, std::move(block));
}

void settle_threads(kernel::Kernel& kernel) {
  elect_writers(kernel, kernel.body);
  kernel.threads = 1;
  kernel::visit(kernel.body, [&](const Statement& statement) {
    if (!is_thread_loop(statement)) return;
    kernel.threads = std::max(kernel.threads, static_cast<int>(statement.value.offset()));
  });
}

}  // namespace anyshape::lower
