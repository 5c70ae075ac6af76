#pragma once

#include <functional>
#include <vector>

#include "base/bytes.h"

namespace anyshape::native {

/// The result of `compile` for each number below `count`, made on all available processors.
std::vector<Bytes> compile_each(size_t count, const std::function<Bytes(size_t)>& compile);

/// Tens of megabytes of LLVM would otherwise count against a model for as long as it runs.
void release_llvm_pages();

}  // namespace anyshape::native
