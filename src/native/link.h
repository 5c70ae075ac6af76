#pragma once

#include <span>

#include "base/bytes.h"

namespace anyshape::native {

/// Links relocatable objects into a shared one. Fails if they need any symbol from outside.
Bytes link_objects(std::span<const Bytes> objects);

}  // namespace anyshape::native
