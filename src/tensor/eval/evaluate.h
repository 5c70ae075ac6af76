#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "tensor/function.h"

namespace anyshape::tensor {

/// Runs `function` slowly and plainly: the oracle for tests and `verify`. Float sums accumulate in
/// double. A failed check or a bad index throws an `invalid_input` error, and a load outside its
/// tensor an internal one. An unwritten tensor holds zeros. `observe` sees each tensor outside
/// regions.
std::vector<Array> evaluate(const Function& function, std::span<const Array> inputs,
                            const std::function<void(Value, const Array&)>& observe = {});

/// The result of `op`, which has static shapes, whose operands are constants of `function`, and
/// which need not have been added to it.
Array evaluate_constant(const Function& function, const Op& op);

}  // namespace anyshape::tensor
