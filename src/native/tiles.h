#pragma once

#include <functional>

#include "native/builder.h"
#include "target/target.h"
#include "tensor/scalar.h"

namespace anyshape::native {

/// `sum` plus the `tile` node `node`, by the instruction that it names. `emit` gives the operands.
/// A vector that is wider than the target's is taken in pieces. Null if the target lacks that
/// instruction, if `lanes` are not whole vectors of it, or if the node is the same in all lanes:
/// the reference body has to do then.
Ir emit_tile(const Builder& builder, const target::Target& target, int lanes,
             const tensor::ScalarNode& node, const std::function<Ir(const tensor::Scalar&)>& emit,
             Ir sum);

}  // namespace anyshape::native
