#pragma once

#include "spirv/builder.h"
#include "tensor/scalar.h"

namespace anyshape::spirv {

/// The casts and bitcasts to and from f16 that kernel::expand_narrow may keep. An f16 is held as
/// its bits, like a u16. Only for the finaliser: Vulkan promises neither the rounding nor
/// denormals.
Id emit_float16_cast(Builder& builder, tensor::ScalarOp op, DType to, Id value);

}  // namespace anyshape::spirv
