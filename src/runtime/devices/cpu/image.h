#pragma once

#include <memory>
#include <vector>

#include "module/program.h"

namespace anyshape::runtime::cpu {

/// A Program's code, ready to call for as long as `memory` lives.
struct Image {
  std::shared_ptr<std::byte> memory;
  std::vector<module::CpuKernel> kernels;  ///< As the Program orders them.
};

Image load_image(const module::Program& program);

}  // namespace anyshape::runtime::cpu
