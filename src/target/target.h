#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "target/machine.h"

namespace anyshape::target {

enum class Architecture { x86_64, aarch64, spirv, nvptx, amdgpu };
/// A GPU's code is the same under any.

/// A subgroup of `lanes` threads adds the product of float16 matrices, `rows` × `depth` and
/// `depth` × `columns`, to a float32 one.
struct MatrixShape {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int lanes = 0;

  bool operator==(const MatrixShape&) const = default;
};

/// What code may use: an architecture and a set of features.
struct Target {
  /// "x86-64-v3", "spirv", "sm_90", "spirv-x86-64-v3" and their like. It is for messages, files and
  /// telling targets apart; only `parse_target` looks into it.
  std::string name;
  Architecture architecture = Architecture::x86_64;
  Features features;
  /// Of its cooperative matrices. Such code needs that very shape.
  std::optional<MatrixShape> matrices;
  /// Its code is made from a SPIR-V program, whose Plans it keeps. So are all "sm_NN" and "gfxNNN",
  /// and "spirv-T", which is the plain `spirv` program for the CPU or GPU target T.
  bool is_finalized = false;

  /// The same as LLVM spells it. All are empty for `spirv`, which belongs to no machine.
  std::string triple;
  std::string processor;
  std::string extensions;
  /// 86 for sm_86, 0x90a for gfx90a, and 0 for any target but these two kinds.
  int generation = 0;

  /// The nominal one, but for `host_target`.
  Machine machine;

  bool has(std::string_view feature) const { return features.contains(feature); }
  bool is_portable() const { return architecture == Architecture::spirv; }
  bool is_cpu() const {
    return architecture == Architecture::x86_64 || architecture == Architecture::aarch64;
  }
  /// Whether its kernels are scheduled in workgroups, be it a CPU that runs them.
  bool is_gpu() const { return is_portable() || is_finalized; }
};

/// What every Vulkan device grants a workgroup, and so all that the `spirv` target uses.
inline constexpr int most_workgroup_threads = 128;
inline constexpr int most_workgroup_bytes = 16 * 1024;
/// What the workgroups of a target with matrices may use.
inline constexpr int most_matrix_workgroup_bytes = 32 * 1024;
/// Features that only the finaliser gives meaning to, so that their SPIR-V is never stored.
inline constexpr std::string_view async_copy_feature = "async-copy";
inline constexpr std::string_view float16_conversion_feature = "float16-conversion";
inline constexpr std::string_view bfloat16_matrix_feature = "bfloat16-matrix";
inline constexpr std::string_view int8_matrix_feature = "int8-matrix";
/// Matrices lie in a subgroup's registers as kernel/fragments.h says. Vulkan does not tell.
inline constexpr std::string_view fragments_feature = "known-fragments";
/// OpSDot on packed bytes. All SPIR-V may use it, since a Vulkan device that lacks it gets the
/// kernel with plain arithmetic in its place.
inline constexpr std::string_view dot_product_feature = "integer-dot-product";
/// CooperativeMatrixKHR, which older SPIR-V headers lack.
inline constexpr unsigned matrix_capability = 6022;
/// BFloat16TypeKHR and BFloat16CooperativeMatrixKHR, and the operand of OpTypeFloat, likewise.
inline constexpr std::array<unsigned, 2> bfloat16_capabilities{5116, 5118};
inline constexpr unsigned bfloat16_encoding = 0;

/// Takes any well-formed name of a GPU, known to the compiler or not. Throws an `unsupported` error
/// that lists the forms of names.
Target parse_target(std::string_view name);

/// Each side must be 8, 16 or 32, and the lanes a power of two from 4 to 128.
bool is_supported(const MatrixShape& shape);
/// "spirv-matrix-MxNxK-LANES": `spirv` for a Vulkan device with cooperative matrices.
Target matrix_target(const MatrixShape& shape);
/// What `spirv` becomes when it is finalised for the machine of `target`, which is not portable.
Target finalized_for(const Target& target);
/// "spirv-T" for the GPU target T: its code has no matrix instructions, and runs wherever T does.
Target without_matrices(const Target& target);
/// The portable target for which the program of a finalised one is scheduled: `spirv`, or for a GPU
/// with matrices, SPIR-V with that GPU's features and Machine. Any other target stays as it is.
Target portable_form(const Target& target);

/// Whether a CPU has instructions between float16 and float32.
bool converts_float16(const Target& target);
/// The widest vector that a CPU's instructions take, whichever its Machine prefers.
int widest_vector_bytes(const Target& target);

/// Whether the machine of `device` has all that `code` uses. Portable code has to be finalised
/// first.
bool runs_on(const Target& code, const Target& device);
/// The CPU targets with native code that do, the best first.
std::vector<Target> cpu_targets_for(const Target& device);

/// What the name `cpu` stands for on this machine's architecture, the best first.
std::vector<Target> host_architecture_targets();
bool runs_on_host(const Target& target);
/// The best target that this machine runs, with all of this processor's features in its Machine.
Target host_target();

}  // namespace anyshape::target
