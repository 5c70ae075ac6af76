#pragma once

#include "tensor/verify.h"

namespace anyshape::tensor {

/// Verifies the operations and outputs of a function or region, in which the symbols of `scope` are
/// bound. Adds those that it binds itself.
void verify_body(const Function& function, Verifier& scope);

/// Verifies a statement, with its regions and results, or a `result`.
void verify_control(const Function& function, Value value, const Verifier& scope);

/// Adds the symbols that `op` binds to those of `scope`, which must not have them yet.
void bind_symbols(const Op& op, Verifier& scope);

}  // namespace anyshape::tensor
