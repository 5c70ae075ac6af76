// Tensor IR has no reduction over tuples. Several accumulators are a matter of the schedule, so
// each keeps its own shape and loops, and no pass or evaluator has to know about them.

#include "schedule/compute_with.h"

#include <algorithm>
#include <cmath>

#include "graph/analysis/access.h"
#include "schedule/illegal.h"
#include "tensor/arithmetic.h"
#include "tensor/patterns.h"

namespace anyshape::schedule {

using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Value;

namespace {

bool is_real(DType type) { return is_float(type) || is_16_bit_float(type); }

bool moves_halves(ScalarOp op) {
  return op == ScalarOp::shift_left || op == ScalarOp::shift_right || op == ScalarOp::bit_and;
}

// Whether `term` is `x`, or the greater of it and another.
bool covers(const Scalar& term, const Scalar& x) {
  const auto is_x = [&](const Scalar& part) { return tensor::same(part, x); };
  return is_x(term) || (term->op == ScalarOp::max && std::ranges::any_of(term->operands, is_x));
}

/// Follows a term back to where it reads an accumulator whose loop has not ended.
class ShiftFinder {
 public:
  ShiftFinder(const Schedule& schedule, Value host)
      : group_(schedule.group()), is_running_(group_.size()) {
    for (const Value stage : accumulators_of(schedule, host)) is_running_[stage] = true;
    is_tainted_ = is_running_;
    for (Value stage = 0; stage < host; ++stage) {
      if (group_[stage].body && is_tainted(group_[stage].body)) is_tainted_[stage] = true;
    }
  }

  bool is_tainted(const Scalar& value) const {
    return std::ranges::any_of(tensor::loads_in(value),
                               [&](const Scalar& load) { return is_tainted_[load->source]; });
  }

  /// Null unless `term` is exp(x − shift) times values that are final.
  Scalar shift_in(const Scalar& term) const {
    const std::vector<Scalar>& operands = term->operands;
    if (is_plain_load(term) && graph::is_elementwise(group_[term->source])) {
      return shift_in(graph::compose(*term, group_[term->source].body));
    }
    // Rounding commutes with scaling as nearly as a float sum's order does.
    if (term->op == ScalarOp::cast && is_real(term->type) && is_real(operands[0]->type)) {
      return shift_in(operands[0]);
    }
    if (term->op == ScalarOp::mul && !is_tainted(operands[0])) return shift_in(operands[1]);
    if ((term->op == ScalarOp::mul || term->op == ScalarOp::div) && !is_tainted(operands[1])) {
      return shift_in(operands[0]);
    }
    // So does packing two such terms into a word, or taking them out again.
    if (term->op == ScalarOp::bitcast ||
        (moves_halves(term->op) && operands[1]->op == ScalarOp::constant) ||
        (term->op == ScalarOp::tile && operands.size() == 2 && !is_tainted(operands[1]))) {
      return shift_in(operands[0]);
    }
    if (term->op == ScalarOp::add || term->op == ScalarOp::bit_or) {
      Scalar first = shift_in(operands[0]);
      const Scalar second = shift_in(operands[1]);
      return first && second && tensor::same(first, second) ? first : nullptr;
    }
    if (term->op != ScalarOp::exp) return nullptr;
    const Scalar& exponent = operands[0];
    if (exponent->op != ScalarOp::mul || !is_shrinking_scale(exponent->operands[1])) {
      return subtracted_maximum(exponent);
    }
    const Scalar maximum = subtracted_maximum(exponent->operands[0]);
    return maximum ? maximum * exponent->operands[1] : nullptr;
  }

 private:
  Scalar subtracted_maximum(const Scalar& difference) const {
    if (difference->op != ScalarOp::sub) return nullptr;
    const std::vector<Scalar>& sides = difference->operands;
    return !is_tainted(sides[0]) && is_finite_maximum(sides[1], sides[0]) ? sides[1] : nullptr;
  }

  // Only the maximum of `x` itself keeps exp(x − shift) from overflowing.
  // While every term so far is −infinity, so is the maximum, and their difference would be NaN.
  bool is_finite_maximum(const Scalar& shift, const Scalar& x) const {
    if (shift->op != ScalarOp::max) return false;
    const Scalar& maximum = shift->operands[0];
    const Scalar& least = shift->operands[1];
    return is_plain_load(maximum) && is_running_[maximum->source] &&
           group_[maximum->source].reducer == Reducer::max &&
           covers(graph::compose(*maximum, group_[maximum->source].body), x) &&
           least->op == ScalarOp::constant &&
           std::isfinite(tensor::to_double(least->type, least->bits));
  }

  const tensor::Function& group_;
  std::vector<bool> is_running_;
  std::vector<bool> is_tainted_;  // It is running, or is computed from a stage that is.
};

void verify_shared_loop(const Schedule& schedule, Loop loop) {
  const Nest& nest = schedule.nest(loop.stage);
  const Variable& variable = nest.variables[loop.id];
  const auto first =
      std::ranges::find_if(nest.loops, [&](int id) { return nest.variables[id].reduces; });
  const std::vector<int> threads = thread_loops(nest);
  if (first == nest.loops.end() || *first != loop.id || variable.derivation != Derivation::outer ||
      nest.variables[variable.source].derivation != Derivation::reduction_axis ||
      (!threads.empty() && position_of(nest, threads[0]) <= position_of(nest, loop.id))) {
    illegal(
        "{} has further accumulators, but is not the outer half of a reduction axis, outside the "
        "inner half and all thread loops",
        variable.name);
  }
  if (loop.stage == schedule.result() || nest.is_accumulator || nest.condition) {
    illegal(
        "{} has further accumulators, but its stage is the result, an accumulator or conditional",
        variable.name);
  }
}

}  // namespace

bool is_shrinking_scale(const Scalar& factor) {
  if (factor->op != ScalarOp::constant) return false;
  const double value = tensor::to_double(factor->type, factor->bits);
  return value > 0 && value <= 1;
}

std::vector<Value> accumulators_of(const Schedule& schedule, Value host) {
  std::vector<Value> stages;
  for (Value stage = 0; stage < host; ++stage) {
    const Nest& nest = schedule.nest(stage);
    if (nest.is_accumulator && nest.place && nest.place->stage == host) stages.push_back(stage);
  }
  return stages;
}

Scalar running_shift(const Schedule& schedule, Value host, Value stage) {
  const tensor::Op& op = schedule.group()[stage];
  const ShiftFinder finder(schedule, host);
  if (!finder.is_tainted(op.body)) return nullptr;
  Scalar shift = op.reducer == Reducer::sum ? finder.shift_in(op.body) : nullptr;
  if (!shift || graph::uses_reduction_axis(shift, 0)) {
    illegal(
        "{} reads an accumulator before its loop has ended, but is no sum of multiples of "
        "exp(x - max(m, c)), with m the maximum of x and c a finite number",
        stage_name(schedule, stage));
  }
  return shift;
}

void verify_compute_with(const Schedule& schedule, Value stage) {
  const Nest& nest = schedule.nest(stage);
  if (!nest.is_accumulator || !nest.place) return;
  const Value host = nest.place->stage;
  verify_shared_loop(schedule, *nest.place);
  const tensor::Shape& reduction = schedule.group()[stage].reduction;
  if (reduction.size() != 1 || reduction != schedule.group()[host].reduction || nest.condition ||
      nest.matrices || schedule.group()[stage].is_also_stored) {
    illegal("{} is computed with {}, but they are not plain reductions over one axis of one length",
            stage_name(schedule, stage), stage_name(schedule, host));
  }
  running_shift(schedule, host, stage);
  running_shift(schedule, host, host);
}

bool reads_after_loop(const Schedule& schedule, Value reader, Value stage) {
  const Nest& nest = schedule.nest(stage);
  if (!nest.is_accumulator || !nest.place) return false;
  const Value host = nest.place->stage;
  const std::optional<Loop>& outer = schedule.nest(host).place;
  return reader > host && (!outer || runs_inside(schedule, reader, *outer));
}

}  // namespace anyshape::schedule
