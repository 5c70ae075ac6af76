#pragma once

#include "support/random.h"
#include "tensor/function.h"

namespace anyshape::testing {

/// Scatters, inserts, views, concats, branches and loops on i32 tensors of `n` rows, which use and
/// overwrite one another at random. Nothing unwritten is read.
tensor::Function random_program(Random& random);

}  // namespace anyshape::testing
