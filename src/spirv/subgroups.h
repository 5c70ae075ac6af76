#pragma once

#include "spirv/builder.h"
#include "tensor/scalar.h"

namespace anyshape::spirv {

/// The number of subgroups in a workgroup of `threads`.
Id emit_subgroup_count(Builder& builder, int threads);
/// Combines `value`, an f32, i32 or u32, over the subgroup.
Id emit_subgroup_reduce(Builder& builder, tensor::Reducer reducer, DType type, Id value);
/// The same over each `cluster` neighbouring lanes, which is a power of two.
Id emit_cluster_reduce(Builder& builder, tensor::Reducer reducer, DType type, Id value,
                       int cluster);

}  // namespace anyshape::spirv
