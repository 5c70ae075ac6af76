#include "cli/extract.h"

#include <fmt/core.h>

#include "module/spirv_image.h"

namespace anyshape::cli {

std::map<std::string, Bytes> extract(const module::Program& program) {
  const std::string& stem = program.target.name;
  std::map<std::string, Bytes> files;
  if (!program.target.is_portable()) {
    const bool is_ptx = program.target.architecture == target::Architecture::nvptx;
    const char* extension = program.target.is_cpu() ? ".so" : is_ptx ? ".ptx" : ".hsaco";
    if (program.image.size > 0) files[stem + extension] = program.image;
    return files;
  }
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const std::vector<uint32_t> words =
        module::read_shader(program.image, program.kernels[i].symbol);
    files[fmt::format("{}.{}.spv", stem, i)] =
        Bytes::copy(words.data(), words.size() * sizeof words[0]);
  }
  return files;
}

}  // namespace anyshape::cli
