#pragma once

#include "language/source.h"

namespace anyshape::language {

/// The function of a kernel that has no schedule, for a target whose kernels work in `own_space`.
/// Each tensor that has an explicit space, or inherits another than `own_space`, is followed by an
/// `alloc` that keeps it there; the passes may fuse the rest away. With `must_infer` there is no
/// default space. Throws a TextError at a tensor that gets no space, or one that needs a schedule.
tensor::Function with_memory_spaces(std::string_view text, const KernelSource& kernel,
                                    MemorySpace own_space, bool must_infer);

}  // namespace anyshape::language
