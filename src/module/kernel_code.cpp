#include "module/kernel_code.h"

#include <cstring>

#include "base/error.h"
#include "module/elf.h"
#include "module/manifest.h"

namespace anyshape::module {
namespace {

constexpr std::string_view module_prefix = ".anyshape.module.";

bool is_spirv(const Bytes& code) {
  return code.text().starts_with("\x03\x02\x23\x07") || code.text().starts_with("\x07\x23\x02\x03");
}

std::vector<uint32_t> words_of(const Bytes& code) {
  if (!is_spirv(code)) fail(ErrorCode::invalid_model, "a section of SPIR-V holds something else");
  if (code.size % sizeof(uint32_t) != 0 || code.size <= spirv_header_words * sizeof(uint32_t)) {
    fail(ErrorCode::invalid_model, "its SPIR-V is cut short, at {} bytes", code.size);
  }
  std::vector<uint32_t> words(code.size / sizeof(uint32_t));
  std::memcpy(words.data(), code.data, code.size);
  if (words[0] != spirv_magic) {
    for (uint32_t& word : words) word = __builtin_bswap32(word);
  }
  return words;
}

KernelCode read_known_form(const Bytes& code) {
  if (is_spirv(code)) return {.shaders = {{"", words_of(code)}}};
  if (elf::find_section(code, manifest_section)) return {.modules = {code}};
  KernelCode found;
  for (const elf::Part& part : elf::find_sections(code, module_prefix)) {
    found.modules.push_back(part.contents);
  }
  if (!found.modules.empty()) return found;
  for (const elf::Part& part : elf::find_sections(code, spirv_section_prefix)) {
    found.shaders.push_back(
        {part.name.substr(spirv_section_prefix.size()), words_of(part.contents)});
  }
  if (!found.shaders.empty()) return found;
  fail(ErrorCode::invalid_model,
       "it is an ELF file with neither Anyshape's manifest nor a section '{}NAME'",
       spirv_section_prefix);
}

}  // namespace

Bytes write_kernel_code(std::span<const Module> kernels) {
  if (kernels.size() == 1) return module_file(kernels[0]);
  std::vector<elf::Part> parts;
  for (const Module& kernel : kernels) {
    parts.push_back(
        {std::string(module_prefix) + kernel.signature.graph_name, module_file(kernel)});
  }
  return elf::file_of(parts);
}

KernelCode read_kernel_code(const Bytes& code) {
  if (!is_spirv(code) && !elf::has_magic(code)) {
    fail(ErrorCode::invalid_model, "the {} bytes of code begin as neither ELF nor SPIR-V does",
         code.size);
  }
  try {
    return read_known_form(code);
  } catch (const Error& error) {
    fail(error.code(), "the code cannot be loaded: {}", error.what());
  }
}

}  // namespace anyshape::module
