#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"

// How to launch SPIR-V that has been finalised. The image is an ELF shared object for a CPU, a code
// object for AMDGPU, and PTX text, with no zero at its end, for NVIDIA. A kernel's entry is named
// by its shader's symbol.
//
// On every target a kernel takes one block of `argument_bytes`: its push constants exactly as
// Vulkan would get them, zeros up to a multiple of 8, and a BufferArgument for each of `buffers`.
// For a module's kernel that is a LaunchHeader, then the arguments or, if they do not fit, the
// address of a copy in device memory.
//
// CUDA and HIP: the block is the parameter buffer, the grid counts workgroups, the block's size is
// `threads`, and dynamic shared memory is `sized_bytes(…)`.
//
// CPU: the entry is a CpuKernel that runs one workgroup. `arguments` points to a CpuGrid that the
// block follows, at any alignment. `task` is x + X × (y + Y × z). `scratch` has
// `cpu_scratch_bytes(…)`. `state` is only polled: the LaunchHeader has the fault's address.

namespace anyshape::module {

struct BufferArgument {
  uint64_t address = 0;
  uint64_t bytes = 0;  ///< Gives the length of a run-time array. Accesses are not checked.
};

struct CpuGrid {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
  uint32_t unused = 0;
};

inline constexpr int cpu_subgroup_lanes = 8;

struct FinalizedKernel {
  struct Binding {
    uint32_t set = 0;
    uint32_t binding = 0;
  };

  std::string symbol;
  std::array<uint32_t, 3> threads{1, 1, 1};
  uint32_t push_constant_bytes = 0;
  /// Every storage and uniform buffer that the shader declares, by set and then by binding.
  std::vector<Binding> buffers;
  /// A workgroup array is sized at the launch if its length is `workgroup_words_constant`, and that
  /// was given no value and has no other use. This is its default size, or 0 if there is none.
  uint32_t least_sized_bytes = 0;
  /// Workgroup memory of constant size. On a CPU it includes the state of the threads.
  uint32_t fixed_bytes = 0;

  uint32_t buffers_offset() const;
  uint32_t argument_bytes() const;
  /// `wanted` is Dispatch::scratch_bytes, or 0 for the default.
  uint64_t sized_bytes(uint64_t wanted) const;
  uint64_t cpu_scratch_bytes(uint64_t wanted) const { return fixed_bytes + sized_bytes(wanted); }
};

/// An ELF image has a line for each kernel in this section. In PTX those lines are comments.
inline constexpr const char* finalized_section = ".anyshape.kernels";
std::string describe(const FinalizedKernel& kernel);

/// The kernels of `image`, in the order of their shaders, and none if it was not finalised from
/// SPIR-V. Throws an `invalid_model` error if a description is damaged.
std::vector<FinalizedKernel> read_finalized_kernels(const Bytes& image);

}  // namespace anyshape::module
