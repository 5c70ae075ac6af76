#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "module/program.h"

namespace anyshape::native {

struct PortableKernel {
  std::string symbol;  ///< What to name its entry: an identifier as in C.
  std::vector<uint32_t> words;
  /// The name of the entry point. It may be empty if there is only one.
  std::string entry_point;
  /// For a module's kernel. A GPU's parameters are then declared one by one, at these offsets after
  /// the LaunchHeader; otherwise they are the words of the push constants.
  std::optional<module::ArgumentLayout> arguments;
  /// The bits of specialisation constants, by id. The others keep their defaults.
  std::map<uint32_t, uint64_t> constants;
};

/// Validates `kernels`, which have distinct symbols, compiles them in parallel for any target but
/// `spirv`, and links them into the image of module/finalized.h. That is empty without kernels.
/// Invalid SPIR-V is an `invalid_model` error, and an instruction that is not supported an
/// `unsupported` one that names it.
Bytes finalize(std::span<const PortableKernel> kernels, const target::Target& target);

/// The same for all kernels of a `spirv` program.
Bytes finalize(const module::Program& portable, const target::Target& target);

}  // namespace anyshape::native
