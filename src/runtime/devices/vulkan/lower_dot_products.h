#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace anyshape::runtime::vulkan {

/// A module's kernel without SPV_KHR_integer_dot_product: each OpSDot on packed bytes becomes four
/// multiplications. It takes what the compiler writes, and is not for users' shaders.
std::vector<uint32_t> lower_dot_products(std::span<const uint32_t> words);

}  // namespace anyshape::runtime::vulkan
