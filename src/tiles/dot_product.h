#pragma once

// Exact integer sums from any tile operation on words. An instruction whose row has a caveat does
// not simply sum products. What makes up for that stands behind this interface, in the folder of
// its architecture, so that whoever packs a contraction treats all rows alike.
//
// A word holds neighbours along K, with zeros beyond K. The rows are the operation's operand a, and
// the weights, which are signed bytes, b.

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "target/tile_operations.h"
#include "tensor/function.h"

namespace anyshape::tiles {

/// What decides whether an operation can be exact for a contraction, and whether it pays.
struct IntegerContraction {
  /// A weight as an i32, in the contraction's axes.
  tensor::Scalar weight;
  /// The extents of the reduction axes. The last is K, which is packed into words.
  tensor::Shape reduction;
  int column_axis = 0;
  sym::Expr columns;
  /// Whether the weights vary along other output axes too.
  bool is_batched = false;
};

/// The weights that go into a word, as i32s, from the number of that word.
using WeightsOfWord = std::function<std::vector<tensor::Scalar>(const sym::Expr&)>;

struct PackedOperands {
  /// A tensor of words, whose last axis runs along K.
  tensor::Value rows = 0;
  /// A word of weights, in the contraction's axes. Its last reduction axis counts those words.
  tensor::Scalar weights;
};

/// A tile operation as it is applied to one contraction. This class itself serves any row without
/// a caveat.
class DotProduct {
 public:
  DotProduct(const target::TileOperation& operation, const IntegerContraction& contraction);
  virtual ~DotProduct() = default;
  DotProduct(const DotProduct&) = delete;
  DotProduct& operator=(const DotProduct&) = delete;

  const target::TileOperation& operation() const { return operation_; }

  /// Whether word w of n has to hold the K indices w, w + n, w + 2n and on instead.
  virtual bool spreads_words() const { return false; }

  /// The operands to apply it to. They may have more words than `rows`, for which operations are
  /// added to `function`.
  virtual PackedOperands pack(tensor::Function& function, tensor::Value rows,
                              const WeightsOfWord& weights) const;
  /// What one application to the words `a` and `b` adds beside their products, and has to be
  /// subtracted. Each term reads only one of the two, so its sum is not a contraction.
  virtual std::vector<tensor::Scalar> surplus(std::span<const tensor::Scalar> a,
                                              std::span<const tensor::Scalar> b) const;
  /// The sum of the values in one word of the rows.
  virtual tensor::Scalar sum_of(const tensor::Scalar& word) const;

 private:
  const target::TileOperation& operation_;
  int k_axis_;
};

using Fits = std::function<bool(const target::TileOperation&)>;

/// The fastest operation on words that `target` has, that `fits`, and that can be made exact for
/// `contraction` at a cost that pays; or null.
std::unique_ptr<DotProduct> find_dot_product(const target::Target& target, const Fits& fits,
                                             const tensor::Function& function,
                                             const IntegerContraction& contraction);
/// The fastest such that is exact as it stands, whatever the operands and their packing; or null.
const target::TileOperation* find_exact_operation(const target::Target& target, const Fits& fits);
/// The same for two int16 operands.
const target::TileOperation* find_int16_operation(const target::Target& target);
/// The same for bfloat16.
const target::TileOperation* find_bfloat16_operation(const target::Target& target);

}  // namespace anyshape::tiles
