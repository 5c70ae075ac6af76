#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anyshape::module {

enum class Architecture { x86_64, aarch64 };

/// What code is compiled for, with the facts that schedules go by.
struct Target {
  std::string name;  ///< "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64".
  Architecture architecture = Architecture::x86_64;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
};

/// Throws an `unsupported` error that lists the known names.
Target parse_target(std::string_view name);

/// Every level of this machine's architecture, the best first.
std::vector<Target> host_architecture_targets();
bool runs_on_host(const Target& target);
/// The best target that this machine runs.
Target host_target();

}  // namespace anyshape::module
