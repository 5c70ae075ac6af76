#pragma once

#include "schedule/schedule.h"
#include "support/random.h"

namespace anyshape::testing {

/// A fused function of one group: up to three stages of stencils, strided and transposed reads,
/// reductions and products, on mostly symbolic extents.
tensor::Function random_group(Random& random);

/// Applies primitives at random. The result is often illegal. `steps` gets a line for each.
schedule::Schedule random_schedule(const tensor::Function& group, Random& random,
                                   std::string& steps);

/// The same for a GPU, and always legal. It may add stages that cache a read or the result.
schedule::Schedule random_gpu_schedule(tensor::Function group, Random& random, std::string& steps);

}  // namespace anyshape::testing
