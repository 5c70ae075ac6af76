#pragma once

#include <optional>

#include "lower/recipe.h"
#include "module/target.h"

namespace anyshape::ordered {

/// The kernels of a group whose one operation depends on the order of its elements: a scan, a sort
/// or a scatter. They serve any length. Nothing for any other group.
std::optional<lower::Recipe> recipe_for(const tensor::Function& group,
                                        const module::Target& target);

}  // namespace anyshape::ordered
