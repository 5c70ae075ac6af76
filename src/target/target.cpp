#include "target/target.h"

#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/os/machine.h"
#include "target/matrix_target.h"

namespace anyshape::target {
namespace {

#ifdef __aarch64__
constexpr Architecture host_architecture = Architecture::aarch64;
#else
constexpr Architecture host_architecture = Architecture::x86_64;
#endif

constexpr std::string_view finalized_prefix = "spirv-";
constexpr int oldest_nvidia_generation = 75;

// Within an architecture, the best first.
std::vector<Target> listed_targets() {
  constexpr const char* x86 = "x86_64-unknown-linux-gnu";
  return {
      {"x86-64-v4-vnni", Architecture::x86_64, 64, 32, true, x86, "x86-64-v4", 5},
      {"x86-64-v4", Architecture::x86_64, 64, 32, true, x86, "x86-64-v4", 4},
      {"x86-64-v3", Architecture::x86_64, 32, 16, true, x86, "x86-64-v3", 3},
      {"x86-64-v2", Architecture::x86_64, 16, 16, false, x86, "x86-64-v2", 2},
      {"aarch64", Architecture::aarch64, 16, 32, true, "aarch64-unknown-linux-gnu", "generic"},
      {"spirv", Architecture::spirv, 16, 32, true},
  };
}

// The number after `prefix`. Each has one spelling: no sign, leading zero or capital.
std::optional<int> number_after(std::string_view prefix, std::string_view name, int base) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const std::string_view digits = name.substr(prefix.size());
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  const std::string spelling = base == 16 ? fmt::format("{:x}", number) : std::to_string(number);
  return number > 0 && digits == spelling ? std::optional(number) : std::nullopt;
}

std::optional<Target> gpu_target(std::string_view name) {
  const auto target = [&](Architecture architecture, const char* triple, int generation) {
    const std::string text(name);
    return Target{text, architecture, 16, 32, true, triple, text, generation, true};
  };
  if (const auto generation = number_after("sm_", name, 10); generation && *generation < 1000) {
    if (*generation < oldest_nvidia_generation) {
      fail(ErrorCode::unsupported, "target '{}' is not supported; the oldest is sm_{}", name,
           oldest_nvidia_generation);
    }
    return target(Architecture::nvptx, "nvptx64-nvidia-cuda", *generation);
  }
  const auto generation = number_after("gfx", name, 16);
  if (!generation || *generation < 0x100 || *generation > 0xffff) return std::nullopt;
  return target(Architecture::amdgpu, "amdgcn-amd-amdhsa", *generation);
}

}  // namespace

Target parse_target(std::string_view name) {
  std::string names = "cpu";
  for (const Target& target : listed_targets()) {
    if (target.name == name) return target;
    if (target.is_cpu() && finalized_for(target).name == name) return finalized_for(target);
    names += ", " + target.name;
  }
  if (const auto shape = matrix_shape(name)) return matrix_target(*shape);
  if (std::optional<Target> target = gpu_target(name)) return std::move(*target);
  fail(ErrorCode::unsupported,
       "target '{}' is not supported; the targets are {}, sm_NN (such as sm_90), gfxNNN (such "
       "as gfx942) and spirv-matrix-MxNxK-LANES (such as spirv-matrix-16x16x16-32)",
       name, names);
}

Target finalized_for(const Target& target) {
  if (target.is_portable()) {
    fail(ErrorCode::unsupported, "target '{}' is the portable form itself, and not a machine",
         target.name);
  }
  Target result = target;
  if (!target.is_finalized) result.name.insert(0, finalized_prefix);
  result.is_finalized = true;
  return result;
}

bool runs_on(const Target& code, const Target& machine) {
  if (code.architecture != machine.architecture) return false;
  if (matrix_shape(code.name)) return code.name == machine.name;
  return code.architecture == Architecture::amdgpu ? code.generation == machine.generation
                                                   : code.generation <= machine.generation;
}

std::vector<Target> host_architecture_targets() {
  std::vector<Target> targets = listed_targets();
  std::erase_if(targets,
                [](const Target& target) { return target.architecture != host_architecture; });
  return targets;
}

bool runs_on_host(const Target& target) {
  if (target.architecture != host_architecture) return false;
  return target.architecture != Architecture::x86_64 || target.generation <= os::x86_64_level();
}

Target host_target() {
  for (const Target& target : host_architecture_targets()) {
    if (runs_on_host(target)) return target;
  }
  fail(ErrorCode::device_unavailable, "this processor is older than x86-64-v2");
}

}  // namespace anyshape::target
