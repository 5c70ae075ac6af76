#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lower/storage.h"

namespace anyshape::lower {

/// What the enclosing loops have settled. Regions and storage go by stage.
struct Scope {
  std::vector<Region> regions;
  std::vector<Storage> storage;
  /// The variables of enclosing stages, for prefetches.
  sym::Substitution positions;
  std::optional<sym::Expr> thread;
  /// For each running maximum, where the values are that it had before this iteration.
  std::map<tensor::Value, Storage> earlier;
};

}  // namespace anyshape::lower
