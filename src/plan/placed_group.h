#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::plan {

/// What some of a Plan's dispatches were made from. A module does not keep it; `inspect` shows it.
struct PlacedGroup {
  tensor::Function function;  ///< As graph::Group has it.
  std::vector<int> buffers;   ///< Where its inputs lie, and then its result.
  size_t first_dispatch = 0;
  size_t end_dispatch = 0;
};

}  // namespace anyshape::plan
