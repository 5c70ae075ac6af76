#include "native/parallel.h"

#include <llvm-c/Core.h>

#include "base/os/memory.h"
#include "base/parallel.h"

namespace anyshape::native {

std::vector<Bytes> compile_each(size_t count, const std::function<Bytes(size_t)>& compile) {
  std::vector<Bytes> objects(count);
  run_in_parallel(count, [&](size_t i) { objects[i] = compile(i); });
  return objects;
}

void release_llvm_pages() {
  os::release_library_pages(reinterpret_cast<const void*>(&LLVMContextCreate));
}

}  // namespace anyshape::native
