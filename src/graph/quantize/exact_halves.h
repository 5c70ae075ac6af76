#pragma once

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// A 16-bit float that `target` widens quickly and that holds the float32 `value` exactly, at all
/// its indices; or else float32. The scales of a model that was trained in 16 bits often fit one.
DType narrowest_exact_type(const tensor::Function& function, const tensor::Scalar& value,
                           const target::Target& target);

}  // namespace anyshape::graph
