#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "module/finalized.h"
#include "runtime/devices/device.h"

// What the devices that run the `spirv` program have in common, be it finalised or not.

namespace anyshape::runtime {

/// Throws an `unsupported` error if `launch` needs more of `what` than `device` allows.
void require_at_most(const Launch& launch, int64_t needed, int64_t most, std::string_view what,
                     std::string_view device);

/// Refuses a launch whose workgroups or tensors a shader cannot count in 32 bits.
void require_32_bit_indices(const Launch& launch, std::string_view device);

/// A kernel of a finalised Program.
struct WorkgroupKernel : module::FinalizedKernel {
  module::ArgumentLayout arguments;

  /// Makes `block` that of module/finalized.h for one of a Plan's dispatches. `spilled` is where
  /// the kernel finds a copy of `given`, if its arguments spill.
  void write_block(std::span<std::byte, module::most_push_constant_bytes> block,
                   const module::LaunchHeader& header, std::span<const std::byte> given,
                   uint64_t spilled) const;
  /// Throws an `invalid_model` error unless the kernel's argument block matches that of `launch`.
  void require_block_of(const Launch& launch) const;
};

/// In the Program's order. Throws an `invalid_model` error if its image does not describe one.
std::vector<WorkgroupKernel> workgroup_kernels(const module::Program& program);

}  // namespace anyshape::runtime
