#pragma once

#include "bufferize/analysis.h"

namespace anyshape::bufferize {

/// `function` with an `alloc` in the place of each operand that `analysis` refused, after which
/// everything goes in place. A concat that may extend its first part's source gets that as its
/// first operand.
tensor::Function insert_copies(const tensor::Function& function, const Analysis& analysis);

}  // namespace anyshape::bufferize
