#pragma once

// Attention, as it is told by its structure: a product whose left operand is a softmax along K.

#include <optional>

#include "tensor/function.h"

namespace anyshape::graph {

/// Its expressions are in the axes of the product, whose reduction axis counts the keys.
struct SoftmaxProduct {
  /// What the softmax is taken of. It reads stored tensors, and one element of `scores`.
  tensor::Scalar logit;
  /// The product of queries and keys: a contraction with the same rows, and the keys as columns.
  tensor::Value scores = 0;
  /// All logits from this key on are −infinity.
  std::optional<sym::Expr> visible_keys;
  /// Whether weights that are NaN, as those of a wholly masked row are, count as 0.
  bool drops_nan = false;
  /// Whether the softmax is so bounded that a wholly masked row has weights of 0.
  bool zeroes_masked_rows = false;
  /// Of the product's operands. If it is a 16-bit float, so are those of the scores.
  DType operand_type = DType::f32;
  /// What the weights are rounded to: that type, or a 16-bit float that the values have too.
  DType weight_type = DType::f32;
};

/// Nothing unless `product`, the last contraction of a group, is a packed GEMM of that form
/// on float32 or a 16-bit float, and the result needs no other stage.
std::optional<SoftmaxProduct> match_softmax_product(const tensor::Function& group,
                                                    tensor::Value product);

/// Whether the keys of `scores` and the values of `product` have widths that decode attention
/// takes.
bool has_fixed_heads(const tensor::Op& product, const tensor::Op& scores);

/// `value` with the bodies of the elementwise stages of `group` in place of their plain loads.
tensor::Scalar with_maps_inlined(const tensor::Function& group, const tensor::Scalar& value);

}  // namespace anyshape::graph
