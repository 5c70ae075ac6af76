#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/compare.h"
#include "tensor/function.h"

namespace anyshape::cli {

/// Compiles and runs a function of one output.
using Execute = std::function<Array(const tensor::Function&)>;

/// Given that `output` of `function` comes out wrong, bisects for a value that is wrong although
/// all that it depends on is right, and says which node it belongs to and how it differs.
std::string bisect(const tensor::Function& function, std::span<const Array> inputs, size_t output,
                   const Execute& execute, const Tolerance& tolerance);

}  // namespace anyshape::cli
