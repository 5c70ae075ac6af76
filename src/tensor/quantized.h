#pragma once

#include "tensor/function.h"

namespace anyshape::tensor {

/// Whether `op` turns a matrix or a bank of filters of 8-bit integers into floats. That is not
/// folded, however small it is, since a product may run on the integers.
bool dequantizes_weights(const Function& function, const Op& op);

}  // namespace anyshape::tensor
