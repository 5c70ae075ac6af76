#pragma once

#include <span>

#include "base/error.h"
#include "sym/expr.h"

namespace anyshape::sym {

/// Interval arithmetic that saturates at "unbounded".
Range operator+(Range a, Range b);
Range operator*(Range a, Range b);
Range range_of(AtomKind kind, std::span<const Expr> operands);

/// These throw `code` on overflow, and the last two for a zero divisor.
int64_t checked_add(int64_t a, int64_t b, ErrorCode code = ErrorCode::invalid_model);
int64_t checked_multiply(int64_t a, int64_t b, ErrorCode code = ErrorCode::invalid_model);
int64_t floor_quotient(int64_t a, int64_t b, ErrorCode code = ErrorCode::invalid_model);
int64_t floor_remainder(int64_t a, int64_t b, ErrorCode code = ErrorCode::invalid_model);

}  // namespace anyshape::sym
