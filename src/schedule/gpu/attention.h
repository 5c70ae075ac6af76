#pragma once

// Flash attention: online softmax, which stores no scores.

#include "schedule/schedule.h"

namespace anyshape::schedule::gpu {

/// Whether `group` is an attention whose values are few enough for the threads' registers, and
/// whose queries come from no reduction of the group.
bool suits_online_softmax(const tensor::Function& group);

/// A workgroup has 32 queries, and goes through their keys 64 at a time.
Schedule schedule_online_softmax(tensor::Function group, int64_t pipeline_depth);

}  // namespace anyshape::schedule::gpu
