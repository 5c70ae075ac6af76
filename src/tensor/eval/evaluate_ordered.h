#pragma once

// The evaluator's operations that write into an operand, or depend on the order of its elements.

#include "tensor/eval/evaluate_compute.h"

namespace anyshape::tensor {

Array evaluate_insert(const Op& op, const Environment& environment);
Array evaluate_scatter(const Op& op, const Environment& environment);
Array evaluate_scan(const Op& op, const Environment& environment);
Array evaluate_sort(const Op& op, const Environment& environment);

/// The zero-extended bits of the element at a row-major position.
uint64_t element_bits(const Array& array, size_t position);

}  // namespace anyshape::tensor
