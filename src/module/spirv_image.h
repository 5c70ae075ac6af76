#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

// The image of a `spirv` program: an ELF file with a section ".spirv.SYMBOL" for each kernel. Each
// holds a SPIR-V module whose entry point is "main".

namespace anyshape::module {

inline constexpr std::string_view spirv_section_prefix = ".spirv.";
inline constexpr uint32_t spirv_magic = 0x07230203;
inline constexpr size_t spirv_header_words = 5;

/// The specialisation constant that is 1 where division and square roots are correctly rounded, so
/// that a kernel can leave out its own correction of them. It is 0 by default.
inline constexpr uint32_t exact_division_constant = 1;

struct Shader {
  std::string symbol;
  std::vector<uint32_t> words;
};

Bytes write_spirv_image(std::span<const Shader> shaders);
/// Throws an `invalid_model` error if `image` has no SPIR-V for `symbol`.
std::vector<uint32_t> read_shader(const Bytes& image, const std::string& symbol);

}  // namespace anyshape::module
