#pragma once

// From `--dim` flags to the values of a Plan's input symbols, in the order of its binder.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/sizing.h"

namespace anyshape::cli {

using Sizes = std::vector<std::optional<int64_t>>;

/// Where the symbol `extent` stands in the binder.
size_t symbol_position(const runtime::InputBinder& binder, const sym::Expr& extent);

/// What `--dim` calls a dimension: its declared name, or else "INPUT:AXIS".
std::string dimension_name(const module::Signature& signature, size_t input, size_t axis);

/// The sizes that `dimensions` give, by either form of name. A name that the model lacks is an
/// error.
Sizes given_sizes(const module::Plan& plan, const module::Signature& signature,
                  const runtime::InputBinder& binder,
                  const std::map<std::string, int64_t>& dimensions);

/// Sizes to try for dimensions that no flag gives: on an input's first axis, and on the others.
struct Guess {
  int64_t first_axis;
  int64_t other_axes;
};

/// One sentence or one image, as far as the model allows.
inline constexpr Guess typical_sizes[] = {{1, 64}, {64, 64}, {1, 224}, {1, 1}};

/// Fills the gaps in `sizes` by the first of `guesses` that passes the model's checks. If none
/// does, the error names the flags to give.
std::vector<int64_t> complete_sizes(const runtime::Sizer& sizer, const module::Signature& signature,
                                    const Sizes& sizes, std::span<const Guess> guesses);

}  // namespace anyshape::cli
