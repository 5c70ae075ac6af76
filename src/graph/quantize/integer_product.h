#pragma once

// What the forms of graph/quantize/dot_products.h share: the factors of a contraction as small
// integers with scales and zero points, and the means to store them as words.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/analysis/contraction.h"
#include "target/tile_operations.h"

namespace anyshape::graph {

inline constexpr sym::Range signed_byte{-128, 127};

bool is_within(const std::optional<sym::Range>& range, sym::Range bounds);
/// Whether a tile operation takes all of `values` as `operand`.
bool holds(const target::TileOperand& operand, sym::Range values);
bool is_zero(const tensor::Scalar& x);

/// A factor's element as integer × scale. `integer` is a float if no integer was found behind it.
struct Scaled {
  tensor::Scalar integer;
  tensor::Scalar scale = tensor::constant(DType::f32, 1);
};

/// Such an integer as value − zero point. The value is an i32, and the zero point an i32 or an f32.
struct Quantized {
  tensor::Scalar value;
  tensor::Scalar zero_point;
};

/// Writes `integer` with a value within `bounds`, by shifting value and zero point alike where that
/// is needed. Nothing if the values span more than `bounds` does.
std::optional<Quantized> split_zero_point(const tensor::Function& function,
                                          const tensor::Scalar& integer, sym::Range bounds);

/// The axis of the rows' source that the last reduction axis runs through, whole and alone; or −1.
int find_depth_axis(const tensor::Function& function, const tensor::Op& op,
                    const tensor::Scalar& rows);

/// A contraction whose last reduction axis, K, runs through axis `depth_axis` of its rows' source.
/// All that it adds to `function` has the origins of `op`.
struct IntegerProduct {
  IntegerProduct(tensor::Function& function, const tensor::Op& op, const Contraction& contraction,
                 int depth_axis);

  tensor::Function& function;
  const tensor::Op& op;
  const Contraction& contraction;
  /// Of K: its number among the reduction axes, the name of its index, and its extent.
  int last_axis;
  std::string k_name;
  sym::Expr depth;
  /// The shape of the rows' source, and the indices at which `op` reads it, both without K.
  tensor::Shape row_shape;
  tensor::Shape row_indices;
  /// Written in the axes of `row_shape` and the K index.
  Scaled rows;
  /// Written in the axes of `op`.
  Scaled columns;
  /// Whether `store` lays a panel out with K innermost, and not its columns.
  bool has_panels_along_k = false;

  /// Whether `x` varies along a reduction axis.
  bool is_summed_over(const tensor::Scalar& x) const;
  /// Rewrites an expression from the axes of `row_shape` into those of `op`.
  tensor::Scalar in_product(const tensor::Scalar& of_rows) const;
  /// `x` at the K index `k`. Beyond K it may be anything, but reads nothing out of bounds.
  tensor::Scalar at_k(const tensor::Scalar& x, const sym::Expr& k) const;
  /// The i32 `x` at `count` K indices that lie `distance` apart, with zeros beyond K.
  std::vector<tensor::Scalar> spaced(const tensor::Scalar& x, const sym::Expr& first,
                                     const sym::Expr& distance, int count) const;
  /// The same of the rows' integers.
  std::vector<tensor::Scalar> row_values(const sym::Expr& first, const sym::Expr& distance,
                                         int count) const;
  /// `x` with the compute that quantises its integers inlined. One kernel then goes from floats to
  /// packed words, and the rows are never stored as bytes in between.
  tensor::Scalar from_floats(const tensor::Scalar& x) const;

  tensor::Value add(tensor::Op part);
  /// Adds the packed rows: a tensor of the shape [row_shape…, inner…], whose element `word` gives
  /// from its indices along `inner`.
  tensor::Value add_row_words(const tensor::Shape& inner,
                              const std::function<tensor::Scalar(const tensor::Shape&)>& word);
  /// The same for words that each hold neighbours along K, as integers of `type`. `value` is
  /// an i32 in the axes of `row_shape` and the K index. The words take no work of their own where
  /// those integers lie side by side in memory: see graph/layout/words.h.
  tensor::Value add_neighbour_words(const sym::Expr& words, const tensor::Scalar& value,
                                    DType type);
  /// Loads such a tensor where `op` loads its rows, and at the indices `inner`. In a convolution's
  /// padding it gives `padding`.
  tensor::Scalar load_rows(tensor::Value source, const tensor::Shape& inner,
                           int64_t padding = 0) const;
  /// Stores `element` in panels, as `add_panels` does.
  tensor::Scalar store(const tensor::Shape& reduction, const tensor::Scalar& element,
                       int64_t width);
  /// Adds the packed contraction itself, which sums `term`.
  tensor::Value add_packed(tensor::Shape reduction, tensor::Scalar term);
  /// Adds the sum of a term that reads only one operand, once for each row or once for each column.
  /// Gives it for each element of the product.
  tensor::Scalar add_side_sum(const tensor::Shape& reduction, const tensor::Scalar& term);
};

}  // namespace anyshape::graph
