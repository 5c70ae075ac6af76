#pragma once

// The KV cache of GroupQueryAttention: growing, of fixed capacity or a sliding window, and in
// floats or quantised.

#include "onnx/operators/nn/heads.h"

namespace anyshape::onnx {

/// Tokens, counted for each sequence.
struct TokenCounts {
  Lengths before;  ///< Cached before this step.
  Lengths after;   ///< With this step's, but not its padding.
  Expr most;       ///< Bounds `after`.
};

struct UpdatedCache {
  Tensor present;  ///< The node's output.
  Tensor rows;     ///< What this step attends to, in order of position.
};

/// Which positions the `rows` of an UpdatedCache hold.
struct CacheRows {
  TokenCounts counts;  ///< In rows. `most` is their number.
  Lengths evicted;     ///< The position of row 0. Null if that is always 0.
};

/// For a step of `tokens` new ones.
CacheRows cache_rows(Node& node, const TokenCounts& counts, const Expr& tokens);

/// Writes the `fresh` keys, or else values, into their cache.
UpdatedCache update_cache(Node& node, bool are_keys, const Tensor& fresh,
                          const TokenCounts& counts);

}  // namespace anyshape::onnx
