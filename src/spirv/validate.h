#pragma once

#include <cstdint>
#include <span>

namespace anyshape::spirv {

/// For SPIR-V that another compiler wrote. Throws an `invalid_model` error unless it is valid for
/// Vulkan.
void validate_foreign(std::span<const uint32_t> words);

}  // namespace anyshape::spirv
