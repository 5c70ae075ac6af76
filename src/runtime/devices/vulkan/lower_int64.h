#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace anyshape::runtime::vulkan {

/// A module's kernel without the capability Int64: each 64-bit integer becomes a vector of two
/// words, in memory too, and all results stay the same. It takes what the compiler writes, and is
/// not for users' shaders. A kernel that has no such integers stays as it is.
std::vector<uint32_t> lower_int64(std::span<const uint32_t> words);

}  // namespace anyshape::runtime::vulkan
