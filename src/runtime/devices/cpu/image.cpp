#include "runtime/devices/cpu/image.h"

#include <algorithm>

#include "base/align.h"
#include "base/error.h"
#include "base/os/memory.h"
#include "module/elf.h"

namespace anyshape::runtime::cpu {

Image load_image(const module::Program& program) {
  if (program.kernels.empty()) return {};
  const module::elf::SharedObject object = module::elf::read_shared_object(program.image);
  size_t bytes = 0;
  for (const auto& segment : object.segments) {
    bytes = std::max(bytes, align_up(segment.address + segment.memory_bytes, os::page_bytes()));
  }
  Image image{os::allocate_pages(bytes)};
  for (const auto& segment : object.segments) {
    std::copy_n(segment.contents.data, segment.contents.size, image.memory.get() + segment.address);
  }
  // Kernels keep no state, so nothing stays writable, and segments may share a page of any size.
  os::make_executable(image.memory.get(), bytes);

  for (const module::KernelEntry& kernel : program.kernels) {
    const auto found = object.functions.find(kernel.symbol);
    if (found == object.functions.end() || found->second >= bytes) {
      fail(ErrorCode::invalid_model, "the code image lacks the kernel '{}'", kernel.symbol);
    }
    image.kernels.push_back(
        reinterpret_cast<module::CpuKernel>(image.memory.get() + found->second));
  }
  return image;
}

}  // namespace anyshape::runtime::cpu
