#pragma once

#include <optional>
#include <vector>

#include "schedule/schedule.h"

namespace anyshape::lower {

/// The part of an axis that is computed in one iteration of some loop.
struct Span {
  sym::Expr first;
  sym::Expr extent;
  /// A bound on `extent` that the host can evaluate.
  sym::Expr capacity;
};
/// One for each output axis. Inside the loop that it is computed with, an accumulator has one more,
/// for the terms that the iteration takes.
using Region = std::vector<Span>;

Region whole_region(const tensor::Shape& shape);

/// A condition that keeps the iterations of unrolled and vector loops inside what they count
/// through.
struct Predicate {
  sym::Expr condition;
  /// The iterations that fail it touch no element of the stage's region, so they may be stored in
  /// padding.
  bool only_beyond_region = false;
};

/// A place in the loop nest of a stage: which loops are open, and at which iteration.
class Cursor {
 public:
  Cursor(const schedule::Schedule& schedule, tensor::Value stage, Region region);

  tensor::Value stage() const { return stage_; }
  const tensor::Op& op() const { return schedule_->group()[stage_]; }
  const schedule::Nest& nest() const { return schedule_->nest(stage_); }
  const schedule::Variable& variable(int id) const { return nest().variables[id]; }
  const Region& region() const { return region_; }

  void open(int loop, sym::Expr iteration) { iterations_[loop] = std::move(iteration); }
  /// Gives the inner half of a split the length that it has from here on.
  void fix_length(int inner, sym::Expr length) { lengths_[inner] = std::move(length); }

  /// The number of the thread that is here, in terms of the open thread loops of this stage or of
  /// one around it. Nothing outside them.
  const std::optional<sym::Expr>& thread() const { return thread_; }
  void enter_thread(std::optional<sym::Expr> number) { thread_ = std::move(number); }
  /// An open thread loop whose length is now known, but whose idle threads are still here; or −1.
  int unguarded_threads() const;
  void mark_guarded(int loop) { guarded_[loop] = true; }
  /// Keeps the capacities that the thread loops have here, even where a last piece is shorter, so
  /// that each of their iterations stays with its thread.
  void hold_threads();
  /// Whether a loop runs past its length, so that only predicates keep it in bounds.
  bool is_predicated(int loop) const;

  /// Whether all, or none, of the loops that decide a variable are open.
  bool is_decided(int id) const;
  bool is_free(int id) const;
  /// A split whose piece is now known, but not yet that piece's length; or −1.
  int unsettled_split() const;

  /// Takes `free_value` of each outermost variable that is free, or 0 without one.
  sym::Expr value(int id, const std::function<sym::Expr(int)>& free_value = {}) const;
  /// The index of each output and reduction axis, by name.
  sym::Substitution axes(const std::function<sym::Expr(int)>& free_value = {}) const;
  /// Nothing while it depends on a loop that is not open.
  std::optional<sym::Expr> extent(int id) const;
  sym::Expr capacity(int id) const;

  /// For the open predicated loops that reduce, or for those that do not.
  std::vector<Predicate> predicates(bool reducing) const;

 private:
  Span reduction_span(int axis) const;
  void add_predicates(int id, std::vector<Predicate>& predicates) const;
  bool ends_with_region(int id, int64_t step) const;

  const schedule::Schedule* schedule_;
  tensor::Value stage_;
  Region region_;
  std::vector<std::optional<sym::Expr>> iterations_;
  std::vector<std::optional<sym::Expr>> lengths_;
  std::vector<std::optional<sym::Expr>> held_capacities_;
  std::vector<bool> guarded_;
  std::optional<sym::Expr> thread_;
};

}  // namespace anyshape::lower
