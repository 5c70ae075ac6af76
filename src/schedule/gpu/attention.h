#pragma once

// Attention by online softmax, which stores no scores.

#include <optional>

#include "graph/analysis/access.h"
#include "kernel/kernel.h"
#include "tensor/function.h"

namespace anyshape::schedule::gpu {

/// A group that is softmax(score(Σ query × key)) × value, and an epilogue. Its expressions are in
/// the output axes of the last product, whose reduction axis counts the keys. They load only the
/// group's inputs, but for the one stage that each is said to.
struct Attention {
  tensor::Function group;
  tensor::Value product = 0;  ///< The last one, which the result reads through `runs`.
  graph::AxisRuns runs;
  int query_axis = 0;
  int value_axis = 0;

  /// The factors of the first product, at step `feature` of `features`.
  tensor::Scalar query;
  tensor::Scalar key;
  sym::Expr feature;
  int64_t features = 0;
  tensor::Scalar score;  ///< Loads the first product.
  tensor::Scalar value;
  sym::Expr needed_keys;  ///< All scores from here on are −infinity.
  /// Whether weights that are NaN, as those of a wholly masked row are, count as 0.
  bool drops_nan = false;
  /// Whether the softmax is so bounded that a wholly masked row has weights of 0.
  bool zeroes_masked_rows = false;
};

/// `group` has its panels inlined, and the axes are those of its last contraction. Nothing unless
/// it is float32, with at most 128 values a key, and 4 divides their number and the features'.
std::optional<Attention> match_attention(tensor::Function group, int query_axis, int value_axis);

/// Takes the group's inputs and then its result. A workgroup has 32 queries, and goes through their
/// keys 64 at a time. It rescales its sums whenever a row's greatest score rises.
kernel::Kernel write_attention(const Attention& attention);

}  // namespace anyshape::schedule::gpu
