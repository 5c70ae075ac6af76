#include "module/spirv_image.h"

#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "module/elf.h"

namespace anyshape::module {
namespace {

std::string section_name(const std::string& symbol) { return ".spirv." + symbol; }

}  // namespace

Bytes write_spirv_image(std::span<const Shader> shaders) {
  if (shaders.empty()) return {};
  std::string file(elf::header_bytes, '\0');
  std::vector<elf::Section> sections;
  for (const Shader& shader : shaders) {
    const size_t bytes = shader.words.size() * sizeof(uint32_t);
    sections.push_back({section_name(shader.symbol), file.size(), bytes, sizeof(uint32_t)});
    file.append(reinterpret_cast<const char*>(shader.words.data()), bytes);
  }
  file.resize(align_up(file.size(), sizeof(uint64_t)));
  const elf::Frame frame = elf::frame(sections, file.size());
  file.replace(0, frame.header.size(), frame.header);
  file += frame.trailer;
  return Bytes::copy(file.data(), file.size());
}

std::vector<uint32_t> read_shader(const Bytes& image, const std::string& symbol) {
  constexpr uint32_t magic = 0x07230203;
  constexpr size_t header_words = 5;
  const Bytes section = elf::find_section(image, section_name(symbol)).value_or(Bytes{});
  std::vector<uint32_t> words(section.size / sizeof(uint32_t));
  if (!words.empty()) std::memcpy(words.data(), section.data, words.size() * sizeof(uint32_t));
  if (words.size() < header_words || words[0] != magic) {
    fail(ErrorCode::invalid_model, "the module has no SPIR-V for its kernel '{}'", symbol);
  }
  return words;
}

}  // namespace anyshape::module
