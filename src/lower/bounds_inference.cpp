#include "lower/bounds_inference.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/analysis/access.h"
#include "sym/prove.h"

namespace anyshape::lower {

using tensor::Value;

namespace {

struct Interval {
  sym::Expr low;
  sym::Expr high;
  /// A bound on high − low that the host can evaluate.
  sym::Expr width;
  /// Both ends are really read. Otherwise it may reach outside what exists.
  bool is_tight = true;
};

/// The variables that run through all their values inside the loop, and the axes in their terms.
struct Sweep {
  std::map<std::string, Interval, std::less<>> free;
  sym::Substitution axes;
  /// An axis or a variable that has at most one value is in no index, and yet may have none.
  bool may_be_empty = false;

  bool moves(const sym::Expr& expr) const {
    bool found = false;
    sym::for_each_symbol(
        expr, [&](const sym::Atom& symbol) { found = found || free.contains(symbol->name); });
    return found;
  }
};

Sweep sweep_of(const Cursor& cursor) {
  const tensor::Op& op = cursor.op();
  Sweep sweep{.may_be_empty = sym::product(op.shape) * sym::product(op.reduction) == 0};
  sweep.axes = cursor.axes([&](int id) {
    const auto known = cursor.extent(id);
    const sym::Expr extent = known.value_or(cursor.capacity(id));
    const std::string& name = cursor.variable(id).name;
    sweep.free[name] = {0, extent - 1, cursor.capacity(id) - 1, known.has_value()};
    sym::Expr variable = sym::index(name, extent);
    if (variable.is_constant() && !sym::proves_nonnegative(extent - 1)) sweep.may_be_empty = true;
    return variable;
  });
  return sweep;
}

std::optional<Interval> interval_of(const sym::Expr& expr, const Sweep& sweep);

std::optional<Interval> interval_of(const sym::AtomNode& atom, const Sweep& sweep) {
  if (atom.kind == sym::AtomKind::symbol) return sweep.free.at(atom.name);
  const sym::Expr& divisor = atom.operands[1];
  if (sweep.moves(divisor) || !divisor.is_constant()) return std::nullopt;
  if (atom.kind == sym::AtomKind::mod) return Interval{0, divisor - 1, divisor - 1, false};
  const auto inner = interval_of(atom.operands[0], sweep);
  if (atom.kind != sym::AtomKind::floor_div || !inner) return std::nullopt;
  const bool aligned = sym::mod(inner->low, divisor) == 0;
  // Both ends of an empty interval can round to one element, which nothing reads.
  const bool is_tight =
      inner->is_tight && (aligned || sym::proves_nonnegative(inner->high - inner->low));
  return Interval{
      sym::floor_div(inner->low, divisor), sym::floor_div(inner->high, divisor),
      aligned ? sym::floor_div(inner->width, divisor) : sym::ceil_div(inner->width, divisor),
      is_tight};
}

// Nothing if `expr` is beyond this analysis.
std::optional<Interval> interval_of(const sym::Expr& expr, const Sweep& sweep) {
  Interval sum{expr.offset(), expr.offset(), 0};
  std::set<std::string> seen;
  bool may_be_empty = false;
  for (const sym::Term& term : expr.terms()) {
    sym::Expr scale = term.coefficient;
    sym::Atom moving;
    for (const sym::Atom& factor : term.factors) {
      if (!sweep.moves(sym::Expr(factor))) {
        scale *= sym::Expr(factor);
      } else if (std::exchange(moving, factor)) {
        return std::nullopt;
      }
    }
    if (!moving) {
      sum.low += scale;
      sum.high += scale;
      continue;
    }
    const auto part = interval_of(*moving, sweep);
    if (!part || !scale.is_constant()) return std::nullopt;
    const bool rises = scale.offset() > 0;
    sum.low += scale * (rises ? part->low : part->high);
    sum.high += scale * (rises ? part->high : part->low);
    sum.width += std::abs(scale.offset()) * part->width;
    sum.is_tight = sum.is_tight && part->is_tight;
    may_be_empty = may_be_empty || !sym::proves_nonnegative(part->high - part->low);
    sym::for_each_symbol(sym::Expr(moving), [&](const sym::Atom& symbol) {
      if (sweep.free.contains(symbol->name) && !seen.insert(symbol->name).second) {
        sum.is_tight = false;
      }
    });
  }
  if (may_be_empty && seen.size() > 1) sum.is_tight = false;
  return sum;
}

// A reader that is empty reads nothing, so an index that its axes do not bound may not exist.
bool may_be_absent(const sym::Expr& index, const sym::Expr& extent) {
  bool has_axis = false;
  sym::for_each_symbol(
      index, [&](const sym::Atom& symbol) { has_axis = has_axis || !symbol->operands.empty(); });
  return !has_axis &&
         (!sym::proves_nonnegative(index) || sym::less(index, extent) != sym::Answer::yes);
}

std::optional<Interval> interval_read(const tensor::Scalar& load, int axis, const sym::Expr& extent,
                                      const Sweep& sweep) {
  for (int position = 0; position < std::ssize(load->operands); ++position) {
    if (sym::depends_on(load->indices[axis], tensor::data_index(position).name())) {
      return std::nullopt;
    }
  }
  auto interval = interval_of(sym::substitute(load->indices[axis], sweep.axes), sweep);
  if (interval &&
      (sweep.may_be_empty || !load->guards.empty() || may_be_absent(load->indices[axis], extent))) {
    interval->is_tight = false;
  }
  return interval;
}

// Joins intervals that lie a constant distance apart, as the taps of a stencil do.
std::optional<Interval> join(const std::optional<Interval>& a, const std::optional<Interval>& b) {
  if (!a || !b) return std::nullopt;
  const auto shift = (b->low - a->low).constant();
  if (!shift) return std::nullopt;
  if (*shift < 0) return join(b, a);
  return Interval{a->low, sym::max(a->high, b->high), sym::max(a->width, b->width + *shift),
                  a->is_tight && b->is_tight};
}

Span as_span(Interval interval, const Span& enclosing) {
  if (!interval.is_tight) {
    interval.low = sym::max(interval.low, enclosing.first);
    interval.high = sym::min(interval.high, enclosing.first + enclosing.extent - 1);
  }
  const sym::Expr extent = sym::max(interval.high - interval.low + 1, 0);
  if (extent.is_constant()) return {interval.low, extent, extent};
  sym::Expr capacity = sym::max(interval.width + 1, 0);
  if (sym::less(enclosing.capacity, capacity) == sym::Answer::yes && !capacity.is_constant()) {
    capacity = enclosing.capacity;
  }
  return {interval.low, extent, capacity};
}

// The part of the reduction axis that the open iteration of `loop`, its outer half, takes.
Span terms_of(const Cursor& cursor, int loop) {
  const sym::Expr& factor = cursor.variable(cursor.variable(loop).source).factor;
  return {cursor.value(loop) * factor, cursor.extent(loop + 1).value(), cursor.capacity(loop + 1)};
}

}  // namespace

std::vector<Region> infer_bounds(const schedule::Schedule& schedule, const Cursor& cursor, int loop,
                                 std::vector<Region> regions) {
  const tensor::Function& group = schedule.group();
  std::map<Value, Sweep> sweeps{{cursor.stage(), sweep_of(cursor)}};
  for (Value stage = cursor.stage(); stage-- > 0;) {
    if (!schedule::runs_inside(schedule, stage, {cursor.stage(), loop})) continue;
    const schedule::Nest& nest = schedule.nest(stage);
    // An accumulator keeps all its elements through the loops of the stage that it is computed
    // with.
    const bool is_held = nest.is_accumulator && nest.place->stage == cursor.stage();
    if (is_held && nest.place->id == loop) regions[stage].push_back(terms_of(cursor, loop));
    const std::vector<int>& whole = nest.whole_axes;
    for (int axis = 0; axis < group[stage].rank() && !is_held; ++axis) {
      // An axis of length 1 has no loop that could skip it.
      if (group[stage].shape[axis] == 1 || std::count(whole.begin(), whole.end(), axis) > 0)
        continue;
      std::optional<Interval> needed;
      bool is_first = true;
      for (const auto& [user, sweep] : sweeps) {
        for (const tensor::Scalar& load : graph::loads_of(group[user], stage)) {
          const auto interval = interval_read(load, axis, group[stage].shape[axis], sweep);
          needed = std::exchange(is_first, false) ? interval : join(needed, interval);
        }
      }
      if (needed) regions[stage][axis] = as_span(*needed, regions[stage][axis]);
    }
    sweeps[stage] = sweep_of(Cursor(schedule, stage, regions[stage]));
  }
  return regions;
}

}  // namespace anyshape::lower
