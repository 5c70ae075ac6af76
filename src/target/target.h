#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anyshape::target {

enum class Architecture { x86_64, aarch64, spirv, nvptx, amdgpu };

/// What code is compiled for, with the facts that schedules go by.
struct Target {
  /// "x86-64-v3", "aarch64", "spirv", "sm_90", "gfx942", "spirv-x86-64-v3" and their like.
  std::string name;
  Architecture architecture = Architecture::x86_64;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;

  /// As LLVM spells them. Both are empty for `spirv`, which belongs to no machine.
  std::string triple;
  std::string processor;
  /// 3 for x86-64-v3, 5 for x86-64-v4-vnni, 86 for sm_86, 0x90a for gfx90a; else 0.
  int generation = 0;
  /// Its code is made from the `spirv` program, whose Plans it keeps. So are all "sm_NN" and
  /// "gfxNNN", and for a CPU target T, "spirv-T".
  bool is_finalized = false;

  bool is_portable() const { return architecture == Architecture::spirv; }
  bool is_cpu() const {
    return architecture == Architecture::x86_64 || architecture == Architecture::aarch64;
  }
  /// Whether one instruction adds four products of bytes, or two of halves, to a word.
  bool has_vnni() const { return architecture == Architecture::x86_64 && generation >= 5; }
  /// Whether its kernels are scheduled in workgroups, be it a CPU that runs them.
  bool is_gpu() const { return is_portable() || is_finalized; }
};

/// What every Vulkan device grants a workgroup, and so all that the `spirv` target uses.
inline constexpr int most_workgroup_threads = 128;
inline constexpr int most_workgroup_bytes = 16 * 1024;

/// Takes any well-formed name of a GPU, known to the compiler or not. Throws an `unsupported` error
/// that lists the forms of names.
Target parse_target(std::string_view name);

/// What `spirv` becomes when it is finalised for the machine of `target`, which is not portable.
Target finalized_for(const Target& target);

/// Whether a machine whose own target is `machine` runs code for `code`: that of the same or an
/// older generation, or for AMD's GPUs the very same. Portable code has to be finalised first.
bool runs_on(const Target& code, const Target& machine);

/// Every level of this machine's architecture, the best first.
std::vector<Target> host_architecture_targets();
bool runs_on_host(const Target& target);
/// The best target that this machine runs.
Target host_target();

}  // namespace anyshape::target
