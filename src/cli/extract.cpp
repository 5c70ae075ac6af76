#include "cli/extract.h"

#include "base/os/files.h"
#include "module/spirv_image.h"

namespace anyshape::cli {

void extract(const module::Program& program, const std::string& folder) {
  const std::string stem = folder + "/" + program.target.name;
  if (!program.target.is_portable()) {
    const bool is_ptx = program.target.architecture == module::Architecture::nvptx;
    const char* extension = program.target.is_cpu() ? ".so" : is_ptx ? ".ptx" : ".hsaco";
    if (program.image.size > 0) os::write_file(stem + extension, program.image.text());
    return;
  }
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const std::vector<uint32_t> words =
        module::read_shader(program.image, program.kernels[i].symbol);
    os::write_file(fmt::format("{}.{}.spv", stem, i),
                   {reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]});
  }
}

}  // namespace anyshape::cli
