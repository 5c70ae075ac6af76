#pragma once

// Compute shaders that come from outside, and so have no Plan and no ArgumentLayout.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "module/finalized.h"

namespace anyshape::runtime {

/// What one entry point takes. Specialisation constants have their default values. A size that is
/// computed from them counts as 1, so each figure is a lower bound.
struct ShaderInterface {
  struct Buffer {
    uint32_t set = 0;
    uint32_t binding = 0;
    bool is_uniform = false;
    uint64_t least_bytes = 0;  ///< All but its run-time array.
  };

  std::string entry_point;
  std::array<uint32_t, 3> threads{1, 1, 1};
  /// All that the module declares, by set and then by binding.
  std::vector<Buffer> buffers;
  uint64_t push_constant_bytes = 0;
  uint64_t workgroup_bytes = 0;
};

/// One for each compute entry point. Throws an `unsupported` error if there is none, or if the
/// module binds anything but single buffers.
std::vector<ShaderInterface> read_shader_interfaces(std::span<const uint32_t> words);

/// An entry point on a device. Any number of threads may use it.
class LoadedShader {
 public:
  virtual ~LoadedShader() = default;

  /// Returns when it has finished. The arguments fit the interface, and the grid is not empty.
  virtual void run(std::span<const module::BufferArgument> buffers, std::array<uint32_t, 3> grid,
                   std::span<const std::byte> push_constants) = 0;
};

}  // namespace anyshape::runtime
