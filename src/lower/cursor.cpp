#include "lower/cursor.h"

#include <algorithm>

#include "sym/prove.h"

namespace anyshape::lower {

using schedule::Derivation;
using schedule::Variable;

namespace {

// Idle subgroups compute junk in such a stage. A branch around it would cost the others more, since
// each register would have to be merged with the value that it has on the other path.
bool stays_in_fragments(const schedule::Schedule& schedule, tensor::Value stage) {
  for (tensor::Value product = 0; product < schedule.result(); ++product) {
    if (schedule.nest(product).has_fragments) {
      return space_of(schedule, stage) == MemorySpace::private_;
    }
  }
  return false;
}

}  // namespace

Region whole_region(const tensor::Shape& shape) {
  Region region;
  for (const sym::Expr& extent : shape) region.push_back({0, extent, extent});
  return region;
}

Cursor::Cursor(const schedule::Schedule& schedule, tensor::Value stage, Region region)
    : schedule_(&schedule),
      stage_(stage),
      region_(std::move(region)),
      iterations_(nest().variables.size()),
      lengths_(nest().variables.size()),
      held_capacities_(nest().variables.size()),
      guarded_(nest().variables.size()) {}

int Cursor::unguarded_threads() const {
  if (stays_in_fragments(*schedule_, stage_)) return -1;
  for (const int loop : schedule::thread_loops(nest())) {
    if (iterations_[loop] && !guarded_[loop] && extent(loop)) return loop;
  }
  return -1;
}

void Cursor::hold_threads() {
  for (const int loop : schedule::thread_loops(nest())) held_capacities_[loop] = capacity(loop);
}

bool Cursor::is_predicated(int loop) const {
  return variable(loop).is_static() ||
         (variable(loop).kind == kernel::LoopKind::thread && !guarded_[loop]);
}

bool Cursor::is_decided(int id) const {
  const std::vector<int> loops = schedule::deciding_loops(nest(), id);
  return std::all_of(loops.begin(), loops.end(),
                     [&](int loop) { return iterations_[loop].has_value(); });
}

bool Cursor::is_free(int id) const {
  const std::vector<int> loops = schedule::deciding_loops(nest(), id);
  return std::none_of(loops.begin(), loops.end(),
                      [&](int loop) { return iterations_[loop].has_value(); });
}

int Cursor::unsettled_split() const {
  for (int id = 0; id < std::ssize(iterations_); ++id) {
    if (variable(id).derivation != Derivation::outer || lengths_[id + 1] || !is_decided(id) ||
        !extent(variable(id).source)) {
      continue;
    }
    const std::vector<int> loops = schedule::deciding_loops(nest(), id);
    if (std::none_of(loops.begin(), loops.end(), [&](int loop) { return is_predicated(loop); })) {
      return variable(id).source;
    }
  }
  return -1;
}

sym::Expr Cursor::value(int id, const std::function<sym::Expr(int)>& free_value) const {
  if (const auto& iteration = iterations_[id]) return *iteration;
  if (is_free(id)) return free_value ? free_value(id) : 0;
  const int successor = variable(id).successor;
  const Variable& next = variable(successor);
  if (next.derivation == Derivation::outer) {
    return value(successor, free_value) * variable(id).factor + value(successor + 1, free_value);
  }
  const sym::Expr merged = value(successor, free_value);
  const sym::Expr inner_extent = extent(next.second_source).value_or(0);
  if (inner_extent == 0) return 0;
  // Under an outer part of one iteration, the merged variable is the inner part.
  if (extent(next.source) == sym::Expr(1)) return id == next.source ? 0 : merged;
  return id == next.source ? sym::floor_div(merged, inner_extent) : sym::mod(merged, inner_extent);
}

sym::Substitution Cursor::axes(const std::function<sym::Expr(int)>& free_value) const {
  sym::Substitution axes;
  for (int axis = 0; axis < op().rank(); ++axis) {
    axes[tensor::output_axis_name(axis)] = region_[axis].first + value(axis, free_value);
  }
  for (int axis = 0; axis < std::ssize(op().reduction); ++axis) {
    const int id = op().rank() + axis;
    const sym::Expr first = id < std::ssize(region_) ? region_[id].first : 0;
    axes[tensor::reduction_axis_name(axis)] = first + value(id, free_value);
  }
  return axes;
}

Span Cursor::reduction_span(int axis) const {
  const tensor::Op& stage = op();
  if (std::ssize(region_) > stage.rank()) return region_.back();
  const sym::Expr& whole = stage.reduction[axis];
  if (!stage.reduction_bound) return {0, whole, whole};
  tensor::Shape last;
  for (const Span& span : region_) last.push_back(span.first + span.extent - 1);
  return {0, sym::min(whole, sym::substitute(*stage.reduction_bound, tensor::at_indices(last))),
          whole};
}

std::optional<sym::Expr> Cursor::extent(int id) const {
  const Variable& self = variable(id);
  switch (self.derivation) {
    case Derivation::axis:
      return region_[self.source].extent;
    case Derivation::reduction_axis:
      return reduction_span(self.source).extent;
    case Derivation::unit:
      return 1;
    case Derivation::merged: {
      const auto outer = extent(self.source);
      const auto inner = extent(self.second_source);
      if (!outer || !inner) return std::nullopt;
      return *outer * *inner;
    }
    default:
      break;
  }
  if (lengths_[id]) return lengths_[id];
  const auto whole = extent(self.source);
  const sym::Expr& factor = variable(self.source).factor;
  if (!whole) return std::nullopt;
  if (self.derivation == Derivation::outer) return sym::ceil_div(*whole, factor);
  if (sym::exact_div(*whole, factor)) return factor;
  return std::nullopt;
}

sym::Expr Cursor::capacity(int id) const {
  if (const auto& held = held_capacities_[id]) return *held;
  if (const auto known = extent(id); known && known->is_constant()) return *known;
  const Variable& self = variable(id);
  switch (self.derivation) {
    case Derivation::axis:
      return region_[self.source].capacity;
    case Derivation::reduction_axis:
      return reduction_span(self.source).capacity;
    case Derivation::merged:
      return capacity(self.source) * capacity(self.second_source);
    case Derivation::outer:
      return sym::ceil_div(capacity(self.source), variable(self.source).factor);
    case Derivation::inner: {
      const sym::Expr& factor = variable(self.source).factor;
      return factor.range().max == sym::Range::highest ? factor : factor.range().max;
    }
    default:
      return 1;
  }
}

std::vector<Predicate> Cursor::predicates(bool reducing) const {
  std::vector<Predicate> predicates;
  for (const int loop : nest().loops) {
    if (iterations_[loop] && is_predicated(loop) && variable(loop).reduces == reducing) {
      add_predicates(loop, predicates);
    }
  }
  return predicates;
}

void Cursor::add_predicates(int id, std::vector<Predicate>& predicates) const {
  const Variable& self = variable(id);
  // The halves of a split are inside their bounds if the whole is, and the inner one in its piece.
  const bool is_half = self.derivation == Derivation::outer ||
                       (self.derivation == Derivation::inner && !lengths_[id]);
  if (is_half) add_predicates(self.source, predicates);
  if (self.derivation == Derivation::outer) return;
  const sym::Expr bound = is_half ? variable(self.source).factor : extent(id).value_or(0);
  const sym::Expr position = value(id);
  const sym::Expr condition = bound - position - 1;
  const auto is_it = [&](const Predicate& other) { return other.condition == condition; };
  if (sym::proves_nonnegative(condition) ||
      std::any_of(predicates.begin(), predicates.end(), is_it)) {
    return;
  }
  const bool within_piece = self.derivation != Derivation::inner ||
                            sym::less(position, variable(self.source).factor) == sym::Answer::yes;
  predicates.push_back({condition, !is_half && within_piece && ends_with_region(id, 1)});
}

// Whether a variable can be no multiple of `step` long only where the region ends.
bool Cursor::ends_with_region(int id, int64_t step) const {
  const Variable& self = variable(id);
  if (self.derivation == Derivation::axis) return true;
  if (self.derivation != Derivation::inner) return false;
  const auto factor = variable(self.source).factor.constant();
  return factor && *factor % step == 0 && ends_with_region(self.source, *factor);
}

}  // namespace anyshape::lower
