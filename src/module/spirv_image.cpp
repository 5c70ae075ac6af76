#include "module/spirv_image.h"

#include <cstring>

#include "base/error.h"
#include "module/elf.h"

namespace anyshape::module {
namespace {

std::string section_name(const std::string& symbol) {
  return std::string(spirv_section_prefix) + symbol;
}

}  // namespace

Bytes write_spirv_image(std::span<const Shader> shaders) {
  if (shaders.empty()) return {};
  std::vector<elf::Part> parts;
  parts.reserve(shaders.size());
  for (const auto& [symbol, words] : shaders) {
    parts.push_back(
        {section_name(symbol), Bytes::copy(words.data(), std::span(words).size_bytes())});
  }
  return elf::file_of(parts);
}

std::vector<uint32_t> read_shader(const Bytes& image, const std::string& symbol) {
  const Bytes section = elf::find_section(image, section_name(symbol)).value_or(Bytes{});
  std::vector<uint32_t> words(section.size / sizeof(uint32_t));
  if (!words.empty()) std::memcpy(words.data(), section.data, words.size() * sizeof(uint32_t));
  if (words.size() < spirv_header_words || words[0] != spirv_magic) {
    fail(ErrorCode::invalid_model, "the module has no SPIR-V for its kernel '{}'", symbol);
  }
  return words;
}

}  // namespace anyshape::module
