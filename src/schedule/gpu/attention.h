#pragma once

// Flash attention: online softmax, which stores no scores.

#include "schedule/schedule.h"

namespace anyshape::schedule::gpu {

/// A workgroup has 32 queries, and goes through their keys 64 at a time. All its operands are
/// float32.
Schedule schedule_online_softmax(tensor::Function group, int64_t pipeline_depth);

}  // namespace anyshape::schedule::gpu
