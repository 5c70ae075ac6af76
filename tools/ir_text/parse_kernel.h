#pragma once

#include <string_view>

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Reads the text form that kernel/text.h describes. A loop's variable gets the bounds of its
/// extent, and a let's those of its value. Throws an `invalid_model` error that gives the line.
/// Does not verify.
Kernel parse_kernel(std::string_view text);

}  // namespace anyshape::kernel
