#pragma once

#include <string_view>

#include "tensor/function.h"

namespace anyshape::tensor {

/// Reads the text form of tensor/text/text.h. A constant written as `{...}` gets arbitrary
/// elements, the same each time: floats between −1 and 1, or else 0s and 1s. Throws an
/// `invalid_model` error that gives the line. Does not verify.
Function parse_function(std::string_view text);

}  // namespace anyshape::tensor
