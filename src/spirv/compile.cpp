#include "spirv/compile.h"

#include <spirv-tools/libspirv.hpp>

#include "base/error.h"
#include "kernel/matrices.h"
#include "module/spirv_image.h"
#include "spirv/launch.h"

namespace anyshape::spirv {

Image compile_kernels(std::vector<kernel::Kernel> kernels) {
  std::string complaint;
  spvtools::SpirvTools validator(SPV_ENV_VULKAN_1_2);
  validator.SetMessageConsumer([&](spv_message_level_t, const char*, const spv_position_t&,
                                   const char* message) { complaint += message; });
  Image image;
  std::vector<module::Shader> shaders;
  for (kernel::Kernel& kernel : kernels) {
    const std::string name = kernel.name;
    image.kernels.push_back({name, argument_layout(kernel)});
    // Debian's validator is older than the extension. `./dev matrices` runs a newer one.
    const bool is_known = !kernel::uses_matrices(kernel);
    shaders.push_back({name, emit(std::move(kernel))});
    if (is_known && !validator.Validate(shaders.back().words)) {
      internal_error("the SPIR-V of kernel '{}' is invalid: {}", name, complaint);
    }
  }
  image.bytes = module::write_spirv_image(shaders);
  return image;
}

}  // namespace anyshape::spirv
