#pragma once

#include "lower/recipe.h"

namespace anyshape::lower {

/// Gives a recipe one more result, after its last, which is the float32 `memory`. Wherever a kernel
/// stores an element of that, it stores the same one rounded to `half` in the new result.
void add_rounded_copy(Recipe& recipe, int memory, DType half);

}  // namespace anyshape::lower
