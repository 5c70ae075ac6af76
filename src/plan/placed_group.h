#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::plan {

/// The fused group from which a range of a Plan's dispatches was made. `inspect` shows it; a module
/// does not store it.
struct PlacedGroup {
  tensor::Function function;  ///< As graph::Group has it.
  std::vector<int> buffers;   ///< Where its inputs lie, and then its results.
  size_t first_dispatch = 0;
  size_t end_dispatch = 0;
};

}  // namespace anyshape::plan
