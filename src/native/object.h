#pragma once

#include "base/bytes.h"
#include "module/target.h"
#include "native/builder.h"

namespace anyshape::native {

/// Optimises the builder's module, whose one function is `function`, into a relocatable ELF object.
Bytes compile_object(Builder& builder, Ir function, const module::Target& target);

}  // namespace anyshape::native
