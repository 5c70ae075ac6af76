#pragma once

#include <span>

#include "base/bytes.h"

namespace anyshape::native {

/// Links relocatable objects into a shared one. Fails if they need any symbol from outside.
/// Unless it `keeps_symbols`, it has only the dynamic symbol table.
Bytes link_objects(std::span<const Bytes> objects, bool keeps_symbols = false);

}  // namespace anyshape::native
