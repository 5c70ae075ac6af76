#pragma once

#include "schedule/family.h"

namespace anyshape::schedule::gpu {

/// Schedules a group by the families of schedule/gpu/kernels.h. Where sizes decide which is best,
/// or whether a row fits in workgroup memory, it has a part for each case. A group that no kernel
/// takes whole is cut, with scratch between the pieces.
Parts schedule_group(tensor::Function group, const target::Target& target);

}  // namespace anyshape::schedule::gpu
