#include "module/target.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/machine.h"

namespace anyshape::module {
namespace {

#ifdef __aarch64__
constexpr Architecture host_architecture = Architecture::aarch64;
#else
constexpr Architecture host_architecture = Architecture::x86_64;
#endif

// Within an architecture, the best first.
std::vector<Target> known_targets() {
  return {
      {"x86-64-v4", Architecture::x86_64, 64, 32, true},
      {"x86-64-v3", Architecture::x86_64, 32, 16, true},
      {"x86-64-v2", Architecture::x86_64, 16, 16, false},
      {"aarch64", Architecture::aarch64, 16, 32, true},
      {"spirv", Architecture::spirv, 16, 32, true},
  };
}

}  // namespace

Target parse_target(std::string_view name) {
  std::string names = "cpu";
  for (const Target& target : known_targets()) {
    if (target.name == name) return target;
    names += ", " + target.name;
  }
  fail(ErrorCode::unsupported, "target '{}' is not supported; the targets are {}", name, names);
}

std::vector<Target> host_architecture_targets() {
  std::vector<Target> targets = known_targets();
  std::erase_if(targets,
                [](const Target& target) { return target.architecture != host_architecture; });
  return targets;
}

bool runs_on_host(const Target& target) {
  if (target.architecture != host_architecture) return false;
  if (target.architecture != Architecture::x86_64) return true;
  return target.name.back() - '0' <= os::x86_64_level();
}

Target host_target() {
  for (const Target& target : host_architecture_targets()) {
    if (runs_on_host(target)) return target;
  }
  fail(ErrorCode::device_unavailable, "this processor is older than x86-64-v2");
}

}  // namespace anyshape::module
