#pragma once

#include <cstdint>

namespace anyshape::os {

/// Random bits from the system, new at each call.
uint64_t random_bits();

}  // namespace anyshape::os
