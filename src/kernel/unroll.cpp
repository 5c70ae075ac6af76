#include "kernel/unroll.h"

#include <algorithm>

#include "sym/prove.h"

namespace anyshape::kernel {
namespace {

void unroll_into(Block& result, const Block& block, const sym::Substitution& iterations) {
  const auto at_iteration = [&](const sym::Expr& expr) {
    return iterations.empty() ? expr : sym::substitute(expr, iterations);
  };
  for (const Statement& old : block) {
    if (old.kind == StatementKind::loop && old.loop == LoopKind::unrolled) {
      sym::Substitution inner = iterations;
      for (int64_t iteration = 0; iteration < old.value.offset(); ++iteration) {
        inner[old.variable.name()] = iteration;
        unroll_into(result, old.body, inner);
      }
      continue;
    }
    Statement statement{old.kind,   old.variable, at_iteration(old.value), old.loop, old.buffer,
                        old.stored, old.reducer};
    statement.cluster = old.cluster;
    statement.reuse = old.reuse;
    bool is_dead = false;
    for (const sym::Expr& guard : old.guards) {
      const sym::Expr condition = at_iteration(guard);
      const sym::Answer answer = sym::holds(condition);
      is_dead = is_dead || answer == sym::Answer::no;
      if (answer == sym::Answer::unknown) statement.guards.push_back(condition);
    }
    if (is_dead) continue;
    if (old.stored && !iterations.empty())
      statement.stored = tensor::substitute(old.stored, iterations);
    unroll_into(statement.body, old.body, iterations);
    unroll_into(statement.otherwise, old.otherwise, iterations);
    const bool is_idle = statement.kind == StatementKind::loop &&
                         statement.loop != LoopKind::task && statement.body.empty();
    if (!is_idle) result.push_back(std::move(statement));
  }
}

}  // namespace

void unroll_loops(Kernel& kernel) {
  Block body;
  unroll_into(body, kernel.body, {});
  kernel.body = std::move(body);
}

}  // namespace anyshape::kernel
