#pragma once

// The i32 sums of an integer product whose K is packed into words, on any row of the table of tile
// operations. tiles/dot_product.h gives the order of K in the words.

#include <memory>

#include "graph/quantize/integer_product.h"
#include "tiles/dot_product.h"

namespace anyshape::graph {

/// The best operation that `fits`, for the product of the rows with `weight`; or null.
std::unique_ptr<tiles::DotProduct> find_dot_product(const IntegerProduct& product,
                                                    const tensor::Scalar& weight,
                                                    const target::Target& target,
                                                    const tiles::Fits& fits);

/// The words that K takes, which are whole applications of `dot`.
sym::Expr count_words(const IntegerProduct& product, const tiles::DotProduct& dot);

/// A result of `add_row_words`, and the word that stands for a convolution's padding.
struct RowWords {
  tensor::Value words = 0;
  int32_t padding = 0;
};

/// Stores `weights` in panels of `width` columns, and adds the sum of their products with `rows`.
/// Gives its element.
tensor::Scalar add_dot_sum(IntegerProduct& product, const tiles::DotProduct& dot, RowWords rows,
                           const tiles::WeightsOfWord& weights, int64_t width);

/// Adds the sum of the values in each of `rows`, and gives it for each element of the product.
tensor::Scalar add_row_sum(IntegerProduct& product, const tiles::DotProduct& dot, RowWords rows);

}  // namespace anyshape::graph
