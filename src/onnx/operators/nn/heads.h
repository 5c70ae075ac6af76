#pragma once

// The steps of attention, on tensors of [batch, heads, sequence, size]. They are the same computes
// that an exported model spells out, so they fuse in the same way.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// How many rows of the KV cache are valid for a sequence, as an int64. The others may hold
/// anything, even NaN.
using Lengths = std::function<Scalar(const Expr& sequence)>;

struct AttentionOperands {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

/// The attribute `name`, which must be positive.
int64_t head_count(Node& node, std::string_view name);
/// From [batch, sequence, heads × size].
Tensor split_heads(Node& node, const Tensor& x, const Expr& heads);
Tensor merge_heads(Node& node, const Tensor& x);

/// The KV cache input (past keys or values) at `position`, of the type of `fresh` or of one that
/// widens to it.
Tensor cache_input(Node& node, int position, const Tensor& fresh);
/// That cache with `fresh` appended, in the cache's type.
Tensor extend_cache(Node& node, int position, const Tensor& fresh);

/// The scores, [batch, heads, queries, keys]. Consecutive heads of `queries` may share one head of
/// the `stored` keys (grouped-query attention), which may be narrow, as a KV cache is. A `scale` of
/// 0 stands for 1 / √size.
Tensor attention_scores(Node& node, const Tensor& queries, const Tensor& stored, float scale);
/// Adds `bias`, which broadcasts to the scores.
Tensor add_to_scores(Node& node, const Tensor& scores, const Tensor& bias);
/// −infinity, except where `is_visible`.
Tensor mask_scores(Node& node, const Tensor& scores,
                   const std::function<Scalar(const Indices&)>& is_visible);
/// The causal mask: query q sees the keys up to `past` + q.
Tensor mask_future(Node& node, const Tensor& scores, const Expr& past);
Tensor mask_padding(Node& node, const Tensor& scores, const Lengths& lengths);
/// Soft-capping: squeezes the scores into (−cap, cap), if `cap` is positive.
Tensor cap_scores(Node& node, const Tensor& scores, float cap);
/// The `stored` values may be narrow too. Those beyond any `lengths` count as 0.
Tensor weigh_values(Node& node, const Tensor& probabilities, const Tensor& stored,
                    const Lengths& lengths = {});

/// Cosines and sines of [batch, sequence, pairs].
struct Angles {
  Tensor cosines;
  Tensor sines;
};
/// Rows of `tables`, which are [positions, pairs], at the `position` of each token of `x`.
Angles look_up_angles(Node& node, const Tensor& x, const Angles& tables,
                      const std::function<Scalar(const Indices& token)>& position);
/// The same, for `positions` of [batch, sequence].
Angles angles_at_positions(Node& node, const Tensor& x, const Angles& tables,
                           const Tensor& positions);
/// Rotary embedding (RoPE) of the first 2 × `pairs` elements of each head. A pair is two neighbours
/// if `is_interleaved`, and else one element from each half.
Tensor rotate(Node& node, const Tensor& x, const Angles& angles, const Expr& pairs,
              bool is_interleaved);

}  // namespace anyshape::onnx
