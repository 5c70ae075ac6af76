#include "native/compile.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "base/os/memory.h"
#include "base/os/threads.h"
#include "kernel/math.h"
#include "kernel/narrow.h"
#include "kernel/unroll.h"
#include "kernel/verify.h"
#include "native/emit.h"
#include "native/link.h"
#include "native/object.h"

namespace anyshape::native {
namespace {

Bytes compile_kernel(kernel::Kernel kernel, const module::ArgumentLayout& layout,
                     const module::Target& target) {
  kernel::verify(kernel);
  kernel::unroll_loops(kernel);
  kernel::expand_math(kernel);
  kernel::expand_narrow(kernel);
  Builder builder(kernel.name);
  return compile_object(builder, emit_kernel(builder, kernel, layout), target);
}

}  // namespace

Image compile_kernels(std::vector<kernel::Kernel> kernels, const module::Target& target) {
  Image image;
  if (kernels.empty()) return image;
  for (const kernel::Kernel& kernel : kernels) {
    const std::vector<DType> scalars(kernel.scalars.size(), DType::i64);
    image.kernels.push_back(
        {kernel.name, module::lay_out_arguments(kernel.argument_count(), scalars)});
  }

  std::vector<Bytes> objects(kernels.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < kernels.size(); i = next++) {
      objects[i] = compile_kernel(std::move(kernels[i]), image.kernels[i].arguments, target);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(os::available_cpus(), kernels.size())) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();

  image.bytes = link_objects(objects);
  // Tens of megabytes of LLVM would otherwise count against the model for as long as it runs.
  os::release_library_pages(reinterpret_cast<const void*>(&LLVMContextCreate));
  return image;
}

}  // namespace anyshape::native
