#include "runtime/rtc/module.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/text.h"
#include "module/kernel_code.h"

namespace anyshape::runtime::rtc {

Module::Module(const Bytes& code, const Options& options) {
  const module::KernelCode contents = module::read_kernel_code(code);
  for (const Bytes& module : contents.modules) {
    kernels_.push_back(load_compiled_kernel(module, options));
  }
  for (const module::Shader& shader : contents.shaders) {
    std::ranges::move(load_shader_kernels(shader, options), std::back_inserter(kernels_));
  }
}

const Kernel& Module::kernel(std::string_view name) const {
  for (const auto& kernel : kernels_) {
    if (kernel->name() == name) return *kernel;
  }
  fail(ErrorCode::invalid_input, "the code has no kernel '{}'; its kernels are {}", name,
       join(kernels_, [](const auto& kernel) { return "'" + kernel->name() + "'"; }));
}

}  // namespace anyshape::runtime::rtc
