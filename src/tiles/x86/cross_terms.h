#pragma once

// Winograd's inner product computes a₀·b₀ + a₁·b₁ as (a₀ + b₁)·(a₁ + b₀) − a₀·a₁ − b₀·b₁. The
// cross terms a₀·a₁ and b₀·b₁ are summed once for each row and once for each column, so a GEMM
// needs only half the multiplications.

#include "tiles/dot_product.h"

namespace anyshape::tiles::x86 {

/// `operation`, which adds cross terms, with those as its surplus. Null unless `contraction` is one
/// GEMM, and large enough to pay for their sums.
std::unique_ptr<DotProduct> without_cross_terms(const target::TileOperation& operation,
                                                const target::Target& target,
                                                const IntegerContraction& contraction);

}  // namespace anyshape::tiles::x86
