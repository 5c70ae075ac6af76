#pragma once

#include "bufferize/bufferize.h"
#include "plan/build.h"

namespace anyshape::plan {

/// Adds the dispatches and the steps of `memory.function` to a Plan that has its buffers, but no
/// step that allocates or releases. The kernels work in `space`, and sizes are read in host memory;
/// a tensor that lies elsewhere is transferred to or from a staging buffer. A step that reads no
/// tensor data is hoisted above the current segment, so that it does not split it.
void add_steps(module::Plan& plan, const bufferize::Bufferized& memory, MemorySpace space,
               const Scheduler& scheduler, Resources& resources);

}  // namespace anyshape::plan
