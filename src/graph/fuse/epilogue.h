#pragma once

#include <vector>

#include "tensor/function.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

/// The reduction whose results `value` can finish while they are still in registers, or −1.
tensor::Value epilogue_anchor(const tensor::Function& function,
                              const std::vector<tensor::Uses>& uses, tensor::Value value);

}  // namespace anyshape::graph
