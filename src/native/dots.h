#pragma once

#include <functional>

#include "native/builder.h"
#include "target/target.h"
#include "tensor/scalar.h"

namespace anyshape::native {

/// A `dot2`, a crossed dot or a sum of `dot4`s, by the target's own instructions. Null if `node` is
/// none of these, or the target has none that are exact for it in `lanes` lanes. `emit` gives the
/// operands. It is added to `start`, if that is given.
Ir emit_dot_instructions(const Builder& builder, const target::Target& target, int lanes,
                         const tensor::Scalar& node,
                         const std::function<Ir(const tensor::Scalar&)>& emit, Ir start = nullptr);

}  // namespace anyshape::native
