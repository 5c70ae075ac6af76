#pragma once

// A core reads memory about a fifth faster as two streams than as one. That decides the speed of a
// product with few rows, so large weights keep the even and the odd K indices of each panel apart.

#include <optional>

#include "graph/analysis/contraction.h"

namespace anyshape::graph {

/// Adds `op`, whose columns are constant, with panels of the shape [batch…, panel, stream, K / 2,
/// width]. Adds nothing if the weights stay in cache, or the streams would be short.
std::optional<tensor::Value> pack_in_streams(tensor::Function& function, tensor::Op op,
                                             const Contraction& contraction, int64_t width);

/// How many streams the panels of a packed contraction have.
int64_t streams_of(const tensor::Op& op);

}  // namespace anyshape::graph
