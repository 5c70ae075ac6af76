#pragma once

#include <cstdint>
#include <span>

#include "tensor/scalar.h"

namespace anyshape::kernel::interpreter {

/// tensor::compute_bits, as the least accurate device that Vulkan allows would compute it. See
/// Accuracy::worst.
uint64_t compute_worst_case(tensor::ScalarOp op, DType type, DType operand_type,
                            std::span<const uint64_t> operands);

}  // namespace anyshape::kernel::interpreter
