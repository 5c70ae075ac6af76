#include "target/target.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/os/machine.h"

namespace anyshape::target {
namespace {

#ifdef __aarch64__
constexpr Architecture host_architecture = Architecture::aarch64;
#else
constexpr Architecture host_architecture = Architecture::x86_64;
#endif

constexpr std::string_view finalized_prefix = "spirv-";
constexpr std::string_view matrix_prefix = "spirv-matrix";
constexpr int oldest_nvidia_generation = 75;
constexpr int first_nvidia_generation_with_matrices = 80;
constexpr int first_amd_generation_of_32_lanes = 0x1000;

struct CpuName {
  std::string_view name;
  Architecture architecture = Architecture::x86_64;
  int level = 0;                               // Of the x86-64 psABI.
  std::array<std::string_view, 2> extensions;  // The features beyond that.
  // Whether `cpu` stands for it. Each that it does adds a program to every default module.
  bool is_default = false;
};

// Within an architecture, the best first.
constexpr auto cpu_names = std::to_array<CpuName>({
    {"x86-64-v4-bf16", Architecture::x86_64, 4, {"avx512vnni", "avx512bf16"}, false},
    {"x86-64-v4-vnni", Architecture::x86_64, 4, {"avx512vnni"}, true},
    {"x86-64-v4", Architecture::x86_64, 4, {}, true},
    {"x86-64-v3-vnni", Architecture::x86_64, 3, {"avxvnni"}, false},
    {"x86-64-v3", Architecture::x86_64, 3, {}, true},
    {"x86-64-v2", Architecture::x86_64, 2, {}, true},
    {"aarch64-bf16", Architecture::aarch64, 0, {"dotprod", "bf16"}, false},
    {"aarch64-dotprod", Architecture::aarch64, 0, {"dotprod"}, false},
    {"aarch64", Architecture::aarch64, 0, {}, true},
});

Features features_of_level(Architecture architecture, int level) {
  Features features;
  for (int below = 2; below <= level; ++below) features.insert(fmt::format("x86-64-v{}", below));
  if (architecture == Architecture::aarch64 || level >= 3) features.insert("fma");
  return features;
}

Target with_nominal_machine(Target target) {
  Machine& machine = target.machine;
  machine = {.features = target.features, .vector_bytes = widest_vector_bytes(target)};
  switch (target.architecture) {
    case Architecture::x86_64:
      // Only AMD's processors are given this feature.
      machine.widens_beside_products = machine.streams_past_caches = target.has("avx512bf16");
      machine.vector_registers = target.has("x86-64-v4") ? 32 : 16;
      break;
    case Architecture::aarch64:
      break;
    case Architecture::spirv:
      machine.workgroup_threads = most_workgroup_threads;
      machine.workgroup_bytes =
          target.matrices ? most_matrix_workgroup_bytes : most_workgroup_bytes;
      machine.subgroup_size = target.matrices ? target.matrices->lanes : 0;
      break;
    case Architecture::nvptx:
      machine.workgroup_threads = 1024;
      // The least of any later card, since those run this PTX too.
      machine.workgroup_bytes =
          (target.generation < first_nvidia_generation_with_matrices ? 48 : 99) * 1024;
      machine.subgroup_size = 32;
      break;
    case Architecture::amdgpu:
      machine.workgroup_threads = 1024;
      machine.workgroup_bytes = 64 * 1024;
      machine.subgroup_size = target.generation < first_amd_generation_of_32_lanes ? 64 : 32;
      break;
  }
  return target;
}

Target cpu_target(const CpuName& cpu) {
  const bool is_x86 = cpu.architecture == Architecture::x86_64;
  Target target{.name = std::string(cpu.name),
                .architecture = cpu.architecture,
                .features = features_of_level(cpu.architecture, cpu.level),
                .triple = is_x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu",
                .processor = is_x86 ? fmt::format("x86-64-v{}", cpu.level) : "generic"};
  for (const std::string_view extension : cpu.extensions) {
    if (extension.empty()) continue;
    target.features.emplace(extension);
    target.extensions += fmt::format("{}+{}", target.extensions.empty() ? "" : ",", extension);
  }
  return with_nominal_machine(std::move(target));
}

Target spirv_target() {
  return with_nominal_machine({.name = "spirv",
                               .architecture = Architecture::spirv,
                               .features = {"fma", std::string(dot_product_feature)}});
}

std::optional<Target> parse_matrix_target(std::string_view name) {
  if (!name.starts_with(matrix_prefix)) return std::nullopt;
  MatrixShape shape;
  const char* next = name.data() + matrix_prefix.size();
  const char* const end = name.data() + name.size();
  for (int* number : {&shape.rows, &shape.columns, &shape.depth, &shape.lanes}) {
    if (next != end) next = std::from_chars(next + 1, end, *number).ptr;
  }
  if (!is_supported(shape) || matrix_target(shape).name != name) return std::nullopt;
  return matrix_target(shape);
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

// MFMA on CDNA 2 and 3, and WMMA on RDNA 3.
bool has_amd_matrices(int generation) {
  return generation == 0x90a || generation >> 4 == 0x94 || generation >> 8 == 0x11;
}

Target with_matrices(Target target) {
  target = with_nominal_machine(std::move(target));
  target.matrices = {16, 16, 16, target.machine.subgroup_size};
  target.features.insert({"cooperative-matrix", std::string(bfloat16_matrix_feature),
                          std::string(int8_matrix_feature),
                          std::string(float16_conversion_feature)});
  if (target.architecture == Architecture::nvptx) {
    target.features.insert({std::string(async_copy_feature), std::string(fragments_feature)});
  } else if (target.matrices->lanes == 64) {
    target.features.insert("mfma");
  }
  return with_nominal_machine(std::move(target));
}

std::optional<Target> parse_gpu_target(std::string_view name) {
  const std::string text(name);
  Target target{.name = text, .features = {text}, .is_finalized = true, .processor = text};
  if (const auto generation = number_after("sm_", name, 10); generation && *generation < 1000) {
    if (*generation < oldest_nvidia_generation) {
      fail(ErrorCode::unsupported, "target '{}' is not supported; the oldest is sm_{}", name,
           oldest_nvidia_generation);
    }
    target.architecture = Architecture::nvptx;
    target.triple = "nvptx64-nvidia-cuda";
    target.generation = *generation;
    // NVIDIA's driver compiles the PTX of any older generation, whereas AMD's takes only its own.
    for (int older = oldest_nvidia_generation; older < *generation; ++older) {
      target.features.insert(fmt::format("sm_{}", older));
    }
    return *generation < first_nvidia_generation_with_matrices
               ? with_nominal_machine(std::move(target))
               : with_matrices(std::move(target));
  }
  const auto generation = number_after("gfx", name, 16);
  if (!generation || *generation < 0x100 || *generation > 0xffff) return std::nullopt;
  target.architecture = Architecture::amdgpu;
  target.triple = "amdgcn-amd-amdhsa";
  target.generation = *generation;
  return has_amd_matrices(*generation) ? with_matrices(std::move(target))
                                       : with_nominal_machine(std::move(target));
}

// This processor, without a name.
Target host_device() {
  Target device{.architecture = host_architecture};
  device.machine.features = features_of_level(host_architecture, os::x86_64_level());
  for (const std::string_view extension : os::processor_extensions()) {
    device.machine.features.emplace(extension);
  }
  return device;
}

bool is_power_of_two(int value, int least, int most) {
  return value >= least && value <= most && std::has_single_bit(static_cast<unsigned>(value));
}

}  // namespace

Target parse_target(std::string_view name) {
  if (name == "spirv") return spirv_target();
  std::string names = "cpu";
  for (const CpuName& cpu : cpu_names) {
    if (cpu.name == name) return cpu_target(cpu);
    if (name.starts_with(finalized_prefix) && name.substr(finalized_prefix.size()) == cpu.name) {
      return finalized_for(cpu_target(cpu));
    }
    names += fmt::format(", {}", cpu.name);
  }
  if (std::optional<Target> target = parse_matrix_target(name)) return std::move(*target);
  if (std::optional<Target> target = parse_gpu_target(name)) return std::move(*target);
  if (name.starts_with(finalized_prefix)) {
    const std::optional<Target> gpu = parse_gpu_target(name.substr(finalized_prefix.size()));
    if (gpu && gpu->matrices) return without_matrices(*gpu);
  }
  fail(ErrorCode::unsupported,
       "target '{}' is not supported; the targets are {}, spirv, sm_NN (such as sm_90), gfxNNN "
       "(such as gfx942) and spirv-matrix-MxNxK-LANES (such as spirv-matrix-16x16x16-32)",
       name, names);
}

bool is_supported(const MatrixShape& shape) {
  return is_power_of_two(shape.rows, 8, 32) && is_power_of_two(shape.columns, 8, 32) &&
         is_power_of_two(shape.depth, 8, 32) &&
         is_power_of_two(shape.lanes, 4, most_workgroup_threads);
}

Target matrix_target(const MatrixShape& shape) {
  Target target = spirv_target();
  target.name = fmt::format("{}-{}x{}x{}-{}", matrix_prefix, shape.rows, shape.columns, shape.depth,
                            shape.lanes);
  target.features.insert("cooperative-matrix");
  target.matrices = shape;
  return with_nominal_machine(std::move(target));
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

Target without_matrices(const Target& target) {
  if (!target.matrices) return target;
  if (target.is_portable()) return spirv_target();
  Target result = target;
  result.name.insert(0, finalized_prefix);
  result.matrices.reset();
  result.features.erase("cooperative-matrix");
  return with_nominal_machine(std::move(result));
}

Target portable_form(const Target& target) {
  if (!target.is_finalized) return target;
  if (!target.matrices) return spirv_target();
  Target result = matrix_target(*target.matrices);
  result.name = target.name;
  result.features.insert(target.features.begin(), target.features.end());
  result.machine = target.machine;
  return result;
}

// F16C is part of x86-64-v3.
bool converts_float16(const Target& target) {
  return target.has("x86-64-v3") || target.architecture == Architecture::aarch64;
}

int widest_vector_bytes(const Target& target) {
  if (target.has("x86-64-v4")) return 64;
  return target.has("x86-64-v3") ? 32 : 16;
}

bool runs_on(const Target& code, const Target& device) {
  return code.architecture == device.architecture &&
         std::ranges::includes(device.machine.features, code.features) &&
         (!code.matrices || code.matrices == device.matrices);
}

std::vector<Target> cpu_targets_for(const Target& device) {
  std::vector<Target> targets;
  for (const CpuName& cpu : cpu_names) {
    Target target = cpu_target(cpu);
    if (runs_on(target, device)) targets.push_back(std::move(target));
  }
  return targets;
}

std::vector<Target> host_architecture_targets() {
  std::vector<Target> targets;
  for (const CpuName& cpu : cpu_names) {
    if (cpu.architecture == host_architecture && cpu.is_default) targets.push_back(cpu_target(cpu));
  }
  return targets;
}

bool runs_on_host(const Target& target) { return runs_on(target, host_device()); }

Target host_target() {
  const Target device = host_device();
  std::vector<Target> targets = cpu_targets_for(device);
  if (targets.empty()) {
    fail(ErrorCode::device_unavailable, "this processor is older than x86-64-v2");
  }
  targets.front().machine.features = device.machine.features;
  return std::move(targets.front());
}

}  // namespace anyshape::target
