#pragma once

// Split-K, for a long reduction with too few outputs to share between threads. One kernel reduces
// each of several pieces of K, in parallel, and a second combines those and runs the epilogue. The
// pieces and the condition go by sizes alone, so that no result depends on the number of threads.

#include <vector>

#include "schedule/cpu/families.h"

namespace anyshape::schedule::cpu {

/// `unsplit` after the split-K candidate of a contraction, a reduction or a stencil, if it has one.
std::vector<Configuration> with_split_k(const tensor::Function& group, const target::Target& target,
                                        Configuration unsplit);

Scheduled apply_split_k(tensor::Function group, const Configuration& configuration,
                        const target::Target& target);

}  // namespace anyshape::schedule::cpu
