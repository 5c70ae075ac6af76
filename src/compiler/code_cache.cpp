#include "compiler/code_cache.h"

#include "base/fingerprint.h"
#include "kernel/text.h"
#include "native/compile.h"
#include "runtime/load/cache.h"

namespace anyshape::compiler {

void CodeCache::add_code(module::Program& program, std::vector<kernel::Kernel> kernels) const {
  std::string key;
  if (!folder.empty()) {
    std::vector<std::string> items{compiler, program.target.name};
    for (const kernel::Kernel& kernel : kernels) items.push_back(kernel::to_string(kernel));
    key = fingerprint_list(items);
  }
  program.kernels = native::entries_of(kernels);
  if (const std::string code = runtime::load_kernels(folder, key); !code.empty()) {
    program.image = Bytes::copy(code.data(), code.size());
    return;
  }
  program.image = native::compile_kernels(std::move(kernels), program.target).bytes;
  runtime::store_kernels(folder, key, program.image.text());
}

}  // namespace anyshape::compiler
