#include "native/compile.h"

#include "kernel/math/math.h"
#include "kernel/math/quantization.h"
#include "kernel/narrow.h"
#include "kernel/unroll.h"
#include "kernel/verify.h"
#include "native/emit.h"
#include "native/link.h"
#include "native/object.h"
#include "native/parallel.h"

namespace anyshape::native {
namespace {

Bytes compile_kernel(kernel::Kernel kernel, const module::ArgumentLayout& layout,
                     const target::Target& target) {
  kernel::verify(kernel);
  kernel::shorten_quantization(kernel);
  kernel::unroll_loops(kernel);
  kernel::expand_math(kernel);
  converts_float16(target) ? kernel::expand_narrow_but_float16(kernel)
                           : kernel::expand_narrow(kernel);
  Builder builder(kernel.name);
  return compile_object(builder, emit_kernel(builder, kernel, layout, target), target);
}

}  // namespace

std::vector<module::KernelEntry> entries_of(const std::vector<kernel::Kernel>& kernels) {
  std::vector<module::KernelEntry> entries;
  for (const kernel::Kernel& kernel : kernels) {
    const std::vector<DType> scalars(kernel.scalars.size(), DType::i64);
    entries.push_back({kernel.name, module::lay_out_arguments(kernel.argument_count(), scalars)});
  }
  return entries;
}

Image compile_kernels(std::vector<kernel::Kernel> kernels, const target::Target& target) {
  Image image{entries_of(kernels)};
  if (kernels.empty()) return image;
  image.bytes = link_objects(compile_each(kernels.size(), [&](size_t i) {
    return compile_kernel(std::move(kernels[i]), image.kernels[i].arguments, target);
  }));
  release_llvm_pages();
  return image;
}

}  // namespace anyshape::native
