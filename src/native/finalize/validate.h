#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace anyshape::native {

/// Throws an `invalid_model` error that names `subject`, unless `words` are valid SPIR-V for
/// Vulkan.
void validate(std::span<const uint32_t> words, std::string_view subject);

}  // namespace anyshape::native
