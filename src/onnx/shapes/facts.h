#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "module/check.h"
#include "sym/expr.h"
#include "sym/prove.h"

namespace anyshape::onnx {

/// Why a condition is needed, for whoever breaks it. Each "{}" stands for the next of `values`.
struct Reason {
  std::string_view message;
  std::vector<sym::Expr> values;
};

/// The inputs' size symbols, and what the operators require of them.
///
/// A requirement that can be built into the symbols (a bound, an equality) is *learned*, and is
/// kept for later passes over the graph. The graph is imported again until a pass learns nothing,
/// so that the first node benefits from what the last one requires. Any other requirement is a
/// plain check of the current pass.
///
/// A *local* symbol is one that an operation binds. A requirement on one, or within a region, is
/// never learned: it is checked at its place in the run, and is known until its region ends.
class Facts {
 public:
  /// Makes the symbol "n0", "n1", … and gives its number. `label` is its name in messages.
  int add_symbol(std::string label);
  /// What an input declares for that symbol: a constant or a bare symbol.
  sym::Expr port(int symbol) const;
  /// What operators see in its place.
  sym::Expr size(int symbol) const;

  /// A local symbol, numbered after all others. It lasts for this pass.
  sym::Expr add_local(sym::Range range);
  int symbol_count() const { return static_cast<int>(symbols_.size()); }
  /// Whether `expr` has a local symbol.
  bool is_local(const sym::Expr& expr) const { return !predates(expr, input_symbols_); }
  /// Whether all size symbols of `expr` are numbered below `count`.
  static bool predates(const sym::Expr& expr, int count);

  /// `place` receives each check that must run at its own point in the function, rather than before
  /// the run.
  void send_checks_to(std::function<void(module::Check)> place) { place_check_ = std::move(place); }
  void enter_region() { region_starts_.push_back(local_facts_.size()); }
  void leave_region();
  /// Takes `condition` ≥ 0 as known, without a check, until the region ends.
  void assume(const sym::Expr& condition) { local_facts_.push_back(condition); }

  /// With `may_learn` false, every new requirement is a plain check.
  void start_pass(bool may_learn);
  /// How many facts this pass has learned. Expressions made before the last of them are still
  /// right, but need `simplify` to be compared by form.
  int learned() const { return learned_; }
  /// The node that requirements are blamed on.
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  const std::string& origin() const { return origin_; }

  sym::Expr simplify(const sym::Expr& expr) const;
  /// Is `condition` ≥ 0, given all that is required so far?
  sym::Answer holds(const sym::Expr& condition) const;

  /// Requires `condition` ≥ 0. All of these throw an `invalid_model` error if no input can comply.
  void require(const sym::Expr& condition, const Reason& reason);
  /// The same, and has `simplify` decide the min, max and select that depend on it.
  void require_everywhere(const sym::Expr& condition, const Reason& reason);
  /// `require`, for what import has only guessed. It is checked before all that may follow from it.
  void require_guess(const sym::Expr& condition, const Reason& reason);
  /// Gives the side to use from now on. The reason's values default to `a` and `b`.
  sym::Expr require_equal(const sym::Expr& a, const sym::Expr& b, Reason reason);

  /// Guesses come first, then bounds, then the other facts in the order of learning, then this
  /// pass's checks.
  std::vector<module::Check> checks() const;
  /// `expr` as text, with the symbols' labels.
  std::string describe(const sym::Expr& expr) const;

 private:
  struct Symbol {
    std::string label;
    int merged_into = -1;
    sym::Range range{0, sym::Range::highest};
    int64_t multiple_of = 1;
    /// An equal expression in other symbols.
    std::optional<sym::Expr> definition;
    std::optional<module::Check> lower_check;
    std::optional<module::Check> upper_check;
  };

  int root(int symbol) const;
  sym::Expr bounded(int symbol) const;
  sym::Expr current(const sym::Expr& expr) const;
  module::Check make_check(const sym::Expr& condition, const Reason& reason) const;
  [[noreturn]] void refuse(const Reason& reason) const;
  bool has_place(const sym::Expr& condition, const Reason& reason) const;
  bool is_settled(const sym::Expr& condition, const Reason& reason);
  bool learn_factors(const sym::Expr& condition, const Reason& reason);
  bool learn_bound(const sym::Expr& condition, const Reason& reason);
  bool learn_merge(const sym::Expr& difference, const Reason& reason);
  bool learn_definition(const sym::Expr& difference, const Reason& reason);
  bool learn_multiple(const sym::Expr& difference, const Reason& reason);
  void note_learning();

  std::vector<Symbol> symbols_;
  sym::Substitution sizes_;
  /// The checks of definitions and multiples, and those from `require_everywhere`.
  std::vector<module::Check> lasting_checks_;
  std::vector<sym::Expr> lasting_conditions_;
  std::vector<module::Check> pass_checks_;
  /// What has been learned may rest on the first `learned_guesses_`. The rest are of this pass.
  std::vector<module::Check> guesses_;
  size_t learned_guesses_ = 0;
  int input_symbols_ = 0;
  std::vector<sym::Expr> local_facts_;
  /// For each region that has been entered, how many local facts there were.
  std::vector<size_t> region_starts_;
  std::function<void(module::Check)> place_check_;
  std::string origin_;
  bool may_learn_ = true;
  int learned_ = 0;
};

/// A condition that holds where `a` = `b`.
sym::Expr equality(const sym::Expr& a, const sym::Expr& b);
sym::Expr absolute(const sym::Expr& value);

}  // namespace anyshape::onnx
