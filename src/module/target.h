#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anyshape::module {

enum class Architecture { x86_64, aarch64, spirv };

/// What code is compiled for, with the facts that schedules go by.
struct Target {
  std::string name;  ///< "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64" or "spirv".
  Architecture architecture = Architecture::x86_64;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;

  bool is_gpu() const { return architecture == Architecture::spirv; }
};

/// What every Vulkan device grants a workgroup, and so all that the `spirv` target uses.
inline constexpr int most_workgroup_threads = 128;
inline constexpr int most_workgroup_bytes = 16 * 1024;

/// Throws an `unsupported` error that lists the known names.
Target parse_target(std::string_view name);

/// Every level of this machine's architecture, the best first.
std::vector<Target> host_architecture_targets();
bool runs_on_host(const Target& target);
/// The best target that this machine runs.
Target host_target();

}  // namespace anyshape::module
