#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::graph {

/// What the last bits of a float can decide in its users, up to the next sum.
enum class Sensitivity {
  none,
  ties,  ///< The nearest integer, or which element is the largest.
  /// The side of a threshold, on which an exact result may well lie: in a floor, a cast to an
  /// integer, a comparison or a statement.
  thresholds,
};

std::vector<Sensitivity> find_sensitivities(const tensor::Function& function);

}  // namespace anyshape::graph
