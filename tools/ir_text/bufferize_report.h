#pragma once

#include <string>
#include <string_view>

#include "tensor/function.h"

namespace anyshape::bufferize {

/// The function with its copies, and then its buffers. `options` are separated by commas:
///
///   analysis-only                 gives only the decisions
///   print-conflicts               gives the decisions first, each with its conflict
///   copy-before-write             see bufferize/options.h
///   default-memory-space=SPACE    host unless given
///   must-infer-memory-space       there is no default
///
/// Throws an `invalid_input` error for any other.
std::string report(const tensor::Function& function, std::string_view options);

}  // namespace anyshape::bufferize
