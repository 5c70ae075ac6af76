#pragma once

#include <optional>

#include "lower/recipe.h"
#include "target/target.h"

namespace anyshape::ordered {

/// The kernels of a group whose one operation depends on the order of its elements: a scan, a sort
/// or a scatter. Nothing for any other group. They serve any length, though a sort's and a
/// scatter's must be under 2³¹, and give the same result on any number of threads.
std::optional<lower::Recipe> recipe_for(const tensor::Function& group,
                                        const target::Target& target);

}  // namespace anyshape::ordered
