#include "lower/compute_with.h"

#include <algorithm>

#include "lower/element.h"
#include "lower/tails.h"
#include "schedule/compute_with.h"
#include "schedule/illegal.h"

namespace anyshape::lower {

using kernel::Block;
using tensor::Reducer;
using tensor::Scalar;

Block start_accumulator(const Cursor& accumulator, const Cursor& host, const Scope& scope) {
  // Each term has to be taken exactly once.
  const int shared = accumulator.nest().place.value().id;
  const std::vector<int>& loops = host.nest().loops;
  const auto runs_once = [&](int loop) { return host.extent(loop) == sym::Expr(1); };
  if (!std::all_of(loops.begin(), std::ranges::find(loops, shared), runs_once)) {
    schedule::illegal("{} has further accumulators, but is inside another loop of its stage",
                      host.variable(shared).name);
  }
  if (accumulator.extent(accumulator.op().rank()) != host.extent(host.op().rank())) {
    schedule::illegal("{} has further accumulators that take another number of terms",
                      host.variable(shared).name);
  }
  return start_reduction(accumulator, 0, scope.storage[accumulator.stage()]);
}

Block rescale(const schedule::Schedule& schedule, const Cursor& sum, const Cursor& host, int loop,
              const Scope& scope, const std::function<Block(const Element&)>& multiply) {
  const Scalar shift = schedule::running_shift(schedule, host.stage(), sum.stage());
  if (!shift) return {};
  std::vector<Storage> before = scope.storage;
  for (const auto& [stage, storage] : scope.earlier) before[stage] = storage;
  const Element factor = [&](const Cursor& at) {
    const std::vector<Predicate> predicates = at.predicates(false);
    return tensor::apply(tensor::ScalarOp::exp, {element_at(at, shift, before, predicates) -
                                                 element_at(at, shift, scope.storage, predicates)});
  };
  const size_t inside =
      sum.stage() == host.stage() ? schedule::position_of(host.nest(), loop) + 1 : 0;
  Block block =
      multiply ? multiply(factor)
               : update_outputs(sum, inside, scope.storage[sum.stage()], factor, Reducer::product);
  // In the first iteration the sums are still 0.
  return only_if(host.value(loop) - 1, std::move(block));
}

}  // namespace anyshape::lower
