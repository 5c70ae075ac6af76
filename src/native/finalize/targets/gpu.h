#pragma once

#include <functional>

#include "native/finalize/targets/hooks.h"

// What the hooks for AMD's and NVIDIA's GPUs have in common.

namespace anyshape::native::finalizer {

/// Address spaces, which LLVM numbers alike for both.
inline constexpr unsigned device_space = 1;
inline constexpr unsigned workgroup_space = 3;

/// The pipeline that the vendors' own compilers run before these back ends.
inline constexpr const char* gpu_passes = "default<O2>";

unsigned gpu_address_space(spv::StorageClass storage, unsigned private_space);

struct GpuKernel {
  Ir function = nullptr;
  /// Without its workgroup's place in the grid.
  Thread thread;
  module::FinalizedKernel description;
  Ir lanes = nullptr;  ///< Those that the thread's subgroup starts with, as the bits of an i64.
};

/// Starts a function whose parameters fill the block of module/finalized.h. `thread_id` gives a
/// thread's position on an axis. Throws an `unsupported` error if the kernel has more workgroup
/// memory than the target's Machine. Memory of constant size beyond `most_fixed_bytes` is described
/// as sized, so that the launch provides it.
GpuKernel begin_gpu_kernel(Code& code, const Interface& interface, const target::Target& target,
                           uint32_t most_fixed_bytes, const std::function<Ir(char)>& thread_id);

}  // namespace anyshape::native::finalizer
