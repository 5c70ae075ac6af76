#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/devices/vulkan/adapter.h"

namespace anyshape::runtime::vulkan {

/// The optional features that shaders can use on `adapter`, as Vulkan names them.
std::vector<std::string> feature_names(const Adapter& adapter);

/// `words` without the modes for rounding and denormals that `adapter` does not offer. Throws an
/// `unsupported` error that names whatever else the shader asks for and `adapter` lacks.
std::vector<uint32_t> adapt_shader(std::span<const uint32_t> words, const Adapter& adapter);

/// Whether the shader has the constant module::workgroup_words_constant.
bool has_sized_workgroup_memory(std::span<const uint32_t> words);

}  // namespace anyshape::runtime::vulkan
