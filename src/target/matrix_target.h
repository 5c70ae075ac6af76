#pragma once

// The targets "spirv-matrix-MxNxK-LANES": `spirv` for a Vulkan device with cooperative matrices.
// Their code runs only on a device of that very shape, and is never finalised.

#include <optional>

#include "target/target.h"

namespace anyshape::target {

/// A subgroup of `lanes` threads adds the product of float16 matrices, `rows` × `depth` and
/// `depth` × `columns`, to a float32 one.
struct MatrixShape {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int lanes = 0;
};

/// Each side must be 8, 16 or 32, and the lanes a power of two from 4 to 128.
bool is_supported(const MatrixShape& shape);
Target matrix_target(const MatrixShape& shape);
/// Nothing unless `name` is that of such a target.
std::optional<MatrixShape> matrix_shape(std::string_view name);

/// What such a target's workgroups may use.
inline constexpr int most_matrix_workgroup_bytes = 32 * 1024;
/// CooperativeMatrixKHR, which older SPIR-V headers lack.
inline constexpr unsigned matrix_capability = 6022;

}  // namespace anyshape::target
