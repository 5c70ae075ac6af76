#pragma once

#include "bufferize/analysis.h"

namespace anyshape::bufferize {

/// Inserts an `alloc` for each operand that `analysis` did not allow in place, after which every
/// write can be done in place. A concat that may grow the source of its first part in place gets
/// that source as its first operand.
tensor::Function insert_copies(const tensor::Function& function, const Analysis& analysis);

}  // namespace anyshape::bufferize
