#pragma once

#include "base/bytes.h"
#include "native/builder.h"
#include "target/target.h"

namespace anyshape::native {

/// What every function of a CPU's image needs, so that it imports nothing and guards its stack.
void set_cpu_attributes(const Builder& builder, Ir function, const target::Target& target);

/// Optimises the builder's module, whose one function is `function`, into a relocatable ELF object.
Bytes compile_object(Builder& builder, Ir function, const target::Target& target);

}  // namespace anyshape::native
