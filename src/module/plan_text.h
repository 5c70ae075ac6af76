#pragma once

#include <string>

#include "module/plan.h"

namespace anyshape::module {

/// One line for each port, check, buffer and dispatch. Buffers are "%0", "%1", ….
std::string to_string(const Plan& plan);

/// As "weight 2, 64 bytes".
std::string to_string(const Buffer& buffer);

}  // namespace anyshape::module
