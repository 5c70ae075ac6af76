#pragma once

#include "native/builder.h"

namespace anyshape::native {

/// Casts each vector of 64-bit integers to f32 one lane at a time. For AArch64, where LLVM would go
/// by way of f64 and so round twice. Runs after all passes, which make and remove such casts.
void scalarize_wide_casts(const Builder& builder);

}  // namespace anyshape::native
