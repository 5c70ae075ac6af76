#pragma once

// What the constant weights of a 3×3 convolution say about the sums that they make.

#include <optional>
#include <vector>

#include "graph/analysis/contraction.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// The weights in the order [output channel, input channel, tap].
struct Filters {
  static constexpr size_t taps = 9;
  size_t inputs = 0;
  std::vector<float> weights;
};

/// The columns of `op`, whose reduction axes are the two of its window and then the channels.
/// Nothing if they are too costly to work out while compiling.
std::optional<Filters> read_filters(const tensor::Function& function, const tensor::Op& op,
                                    const Contraction& contraction);

/// Whether every filter is zero, or is dense, of both signs and of many finely spaced values, as
/// training makes them. Its sums then round in any order. Those of other filters may be exact, of a
/// known sign, or independent of a part of the window, and a model may rely on that.
bool look_learned(const Filters& filters);

/// For each input channel, its share of a filter's sum of squares, averaged over the filters.
std::vector<float> channel_shares(const Filters& filters);

}  // namespace anyshape::graph
