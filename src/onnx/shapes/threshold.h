#pragma once

#include <optional>
#include <string>

#include "sym/expr.h"

namespace anyshape::onnx {

struct Threshold {
  std::string symbol;
  /// The part of the symbol's range on which the condition holds; `min` > `max` if there is none.
  sym::Range range;
};

/// Solves `condition` ≥ 0, if it has one symbol and is monotone in it.
std::optional<Threshold> find_threshold(const sym::Expr& condition);

}  // namespace anyshape::onnx
