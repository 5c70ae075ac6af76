#include "spirv/compile.h"

#include <spirv-tools/libspirv.hpp>

#include "base/error.h"
#include "base/progress.h"
#include "kernel/matrices.h"
#include "module/gpu_alignment.h"
#include "module/spirv_image.h"
#include "spirv/launch.h"

namespace anyshape::spirv {
namespace {

// Debian's validator is older than cooperative matrices, and none knows asynchronous copies. The
// finaliser validates both, and `./dev matrices` runs a newer validator.
bool is_known_to_validator(const kernel::Kernel& kernel) {
  using enum kernel::StatementKind;
  bool has_copies = false;
  kernel::visit(kernel.body, [&](const kernel::Statement& each) {
    has_copies = has_copies || each.kind == copy || each.kind == commit || each.kind == wait;
  });
  return !has_copies && !kernel::uses_matrices(kernel);
}

}  // namespace

std::vector<Aligned> find_aligned(const module::Program& program,
                                  const std::vector<kernel::Kernel>& kernels) {
  std::vector<Aligned> aligned(kernels.size());
  std::vector<bool> is_dispatched(kernels.size());
  for (const module::Plan* plan : {&program.prepare, &program.run}) {
    for (const module::Dispatch& dispatch : plan->dispatches) {
      Aligned& own = aligned.at(dispatch.kernel);
      for (int argument = 0; argument < std::ssize(dispatch.addresses); ++argument) {
        const module::Address& address = dispatch.addresses[argument];
        if (plan->buffers[address.buffer].kind == module::BufferKind::pooled ||
            sym::mod(address.byte_offset, module::gpu_alignment) != 0) {
          own.erase(argument);
        } else if (!is_dispatched[dispatch.kernel]) {
          own.insert(argument);
        }
      }
      is_dispatched[dispatch.kernel] = true;
    }
  }
  return aligned;
}

Image compile_kernels(std::vector<kernel::Kernel> kernels, std::vector<Aligned> aligned,
                      bool converts_float16) {
  aligned.resize(kernels.size());
  std::string complaint;
  spvtools::SpirvTools validator(SPV_ENV_VULKAN_1_2);
  validator.SetMessageConsumer([&](spv_message_level_t, const char*, const spv_position_t&,
                                   const char* message) { complaint += message; });
  Image image;
  std::vector<module::Shader> shaders;
  for (kernel::Kernel& kernel : kernels) {
    report_progress(shaders.size(), kernels.size());
    const std::string name = kernel.name;
    image.kernels.push_back({name, argument_layout(kernel)});
    const bool is_known = is_known_to_validator(kernel);
    shaders.push_back({name, emit(std::move(kernel), aligned[shaders.size()], converts_float16)});
    if (is_known && !validator.Validate(shaders.back().words)) {
      internal_error("the SPIR-V of kernel '{}' is invalid: {}", name, complaint);
    }
  }
  image.bytes = module::write_spirv_image(shaders);
  return image;
}

}  // namespace anyshape::spirv
