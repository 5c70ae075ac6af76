#pragma once

#include <span>

#include "interpreter/memory.h"

namespace anyshape::kernel::interpreter {

/// How many private elements each thread of a subgroup has for one element of `buffer`.
int64_t private_share(const Buffer& buffer, int lanes);

/// Runs a `matrix` statement for the threads of one whole subgroup, over which the components are
/// distributed in turn. `indices` are the statement's own, and then those of its loads.
void run_matrix(const Kernel& kernel, Memory& memory, const Statement& matrix,
                std::span<const int64_t> indices, std::span<const int> subgroup);

}  // namespace anyshape::kernel::interpreter
