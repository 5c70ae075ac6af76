#pragma once

#include <memory>

#include "runtime/devices/cpu/device.h"

namespace anyshape::runtime::cpu {

/// The `spirv` program, finalised for this processor. Each workgroup is a task of the host's pool.
std::unique_ptr<Code> load_finalized(const Host& host, const module::Program& program);

}  // namespace anyshape::runtime::cpu
