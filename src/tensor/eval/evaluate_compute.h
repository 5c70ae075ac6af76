#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/bytes.h"
#include "tensor/function.h"

namespace anyshape::tensor {

/// What the evaluator knows when it reaches an operation.
struct Environment {
  sym::Values sizes;
  std::function<const Array&(Value)> array_of;
  std::span<const std::string> index_sites;

  /// The extents of `shape` at these sizes.
  std::vector<int64_t> extents(const Shape& shape) const;
};

/// Throws an `out_of_memory` error where the count, in bytes of the widest type, would overflow.
size_t element_count(std::span<const int64_t> extents);

/// The evaluator's inner loop: the result of a `compute`.
Array evaluate_compute(const Op& op, const Environment& environment);

}  // namespace anyshape::tensor
