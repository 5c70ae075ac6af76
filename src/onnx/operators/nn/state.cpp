// Layers that carry a state of fixed size from token to token.

#include "onnx/control/control_flow.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/nn/convolution.h"
#include "onnx/operators/nn/heads.h"
#include "onnx/operators/registry.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// The input at `position`, or zeros.
Tensor past_state(Node& node, int position, const Shape& shape) {
  if (node.has_input(position)) return shaped_input(node, position, shape, "its past state");
  return node.builder.compute(
      shape, [type = node.input(0).type](const Indices&) { return tensor::constant(type, 0); });
}

void causal_conv_with_state(Node& node) {
  const Tensor x = node.float_input(0);
  require_rank(x, 3, "its input");
  require_rank(node.input(1), 3, "its weights");
  const Expr taps = node.input(1).shape[2];
  node.facts.require(taps - 1, {"its kernel has a size of {}", {taps}});
  const Tensor weights = shaped_input(node, 1, {x.shape[1], 1, taps}, "its weights");
  const int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1) invalid("its dilation is {}", dilation);
  if (node.integer("ndim", 1) != 1) unsupported("only one spatial axis is supported");
  const Expr history = (taps - 1) * dilation;
  const Tensor padded = concatenate(node, {past_state(node, 3, with(x.shape, 2, history)), x}, 2);
  const Tensor sums = with_bias(
      node,
      node.builder.reduce(x.shape, Reducer::sum, {taps}, [&](const Indices& i, const Indices& r) {
        return padded.at(with(i, 2, i[2] + r[0] * dilation)) * weights.at({i[1], 0, r[0]});
      }));
  const std::string_view activation = node.text("activation", "none");
  if (activation != "none" && activation != "silu" && activation != "swish") {
    invalid("its activation '{}' is unknown", activation);
  }
  node.produce(activation == "none" ? sums
                                    : map(node, sums, [](const Scalar& z) { return swish(z, 1); }));
  node.produce(narrow(node, padded, 2, x.shape[2], history));
}

class LinearAttention {
 public:
  explicit LinearAttention(Node& node) : node_(node) {
    const int64_t query_heads = head_count(node, "q_num_heads");
    const int64_t key_heads = head_count(node, "kv_num_heads");
    const int64_t value_heads = node.integer("v_num_heads", 0);
    state_heads_ = value_heads == 0 ? key_heads : value_heads;
    heads_ = value_heads == 0 ? query_heads : value_heads;
    if (value_heads < 0 || heads_ % state_heads_ != 0 || state_heads_ % key_heads != 0 ||
        (value_heads > 0 && query_heads != key_heads)) {
      invalid("it has {} query, {} key and {} value heads", query_heads, key_heads, state_heads_);
    }
    queries_ = split_heads(node, node.float_input(0), query_heads);
    const Expr& size = queries_.shape[3];
    keys_ = split_heads(node, of_tokens(1, key_heads * size, "its keys"), key_heads);
    values_ = split_heads(node, of_tokens(2, width_of(2), "its values"), state_heads_);

    const std::string_view rule = node.text("update_rule", "gated_delta");
    const bool is_gated = rule == "gated" || rule == "gated_delta";
    const bool has_delta = rule == "delta" || rule == "gated_delta";
    if (!is_gated && !has_delta && rule != "linear")
      invalid("its update_rule '{}' is unknown", rule);
    if (is_gated != node.has_input(4) || has_delta != node.has_input(5)) {
      invalid("its decay and beta are not those that the rule '{}' takes", rule);
    }
    if (is_gated) {
      decay_ = split_heads(node, of_tokens(4, width_of(4), "its decay"), state_heads_);
      require_broadcast_to(node.facts, {decay_->shape[3]}, {size});
    }
    if (has_delta) {
      beta_ = of_tokens(5, width_of(5), "its beta");
      require_broadcast_to(node.facts, {beta_->shape[2]}, {state_heads_});
    }
    scale_ = node.real("scale", 0);
    node.ignore("chunk_size");
  }

  void produce() {
    const Shape shape{queries_.shape[0], state_heads_, queries_.shape[3], values_.shape[3]};
    const bool keeps_states = node_.output_count() > 2;
    const Tensors results =
        repeat(node_.builder, queries_.shape[2], {past_state(node_, 3, shape)},
               [&](const Expr& token, const Tensors& carried) {
                 const Tensor state = updated(carried[0], token);
                 Iteration iteration{{state}, {read(state, queries_, heads_, token)}};
                 if (keeps_states) iteration.stacked.push_back(state);
                 return iteration;
               });
    const Tensor outputs = map(node_, results[1], [&](const Scalar& x) {
      const Scalar root = unary(ScalarOp::sqrt, size_as(x->type, shape[2]));
      return scale_ == 0 ? x / root : x * number(x, scale_);
    });
    node_.produce(merge_heads(node_, move_axis(node_, outputs, 0, 2)));
    node_.produce(results[0]);
    if (keeps_states) node_.produce(move_axis(node_, results[2], 0, 1));
  }

 private:
  Expr width_of(int position) const {
    require_rank(node_.input(position), 3, "each input but the state");
    return node_.input(position).shape[2];
  }

  Tensor of_tokens(int position, const Expr& width, std::string_view role) const {
    return shaped_input(node_, position, {queries_.shape[0], queries_.shape[2], width}, role);
  }

  /// Of `heads` heads, neighbours share one of those of `x`.
  static Expr shared_head(const Tensor& x, const Expr& head, int64_t heads) {
    return sym::floor_div(head, heads / x.shape[1].offset());
  }

  /// Sᵀ v, as [batch, `heads`, value size], for the token's queries or keys.
  Tensor read(const Tensor& state, const Tensor& vectors, int64_t heads, const Expr& token) const {
    return node_.builder.reduce(
        {state.shape[0], heads, state.shape[3]}, Reducer::sum, {state.shape[2]},
        [&](const Indices& i, const Indices& r) {
          return vectors.at({i[0], shared_head(vectors, i[1], heads), token, r[0]}) *
                 state.at({i[0], shared_head(state, i[1], heads), r[0], i[2]});
        });
  }

  Tensor updated(Tensor state, const Expr& token) const {
    if (const std::optional<Tensor>& decay = decay_) {
      state = node_.builder.compute(state.shape, [&](const Indices& i) {
        const Indices k = broadcast_indices({decay->shape[3]}, {state.shape[2]}, {i[2]});
        return state.at(i) * unary(ScalarOp::exp, decay->at({i[0], i[1], token, k[0]}));
      });
    }
    Tensor update = take(node_, values_, 2, token);
    if (const std::optional<Tensor>& beta = beta_) {
      const Tensor recalled = read(state, keys_, state_heads_, token);
      update = node_.builder.compute(update.shape, [&](const Indices& i) {
        const Indices head = broadcast_indices({beta->shape[2]}, {state_heads_}, {i[1]});
        return beta->at({i[0], token, head[0]}) * (update.at(i) - recalled.at(i));
      });
    }
    return node_.builder.compute(state.shape, [&](const Indices& i) {
      const Scalar key = keys_.at({i[0], shared_head(keys_, i[1], state_heads_), token, i[2]});
      return state.at(i) + key * update.at({i[0], i[1], i[3]});
    });
  }

  Node& node_;
  int64_t heads_ = 1;  ///< Of the output.
  int64_t state_heads_ = 1;
  // [batch, heads, tokens, size]
  Tensor queries_;
  Tensor keys_;
  Tensor values_;
  std::optional<Tensor> decay_;
  std::optional<Tensor> beta_;  ///< [batch, tokens, heads or 1]
  float scale_ = 0;
};

void linear_attention(Node& node) { LinearAttention(node).produce(); }

}  // namespace

Operators state_operators() {
  return {{"CausalConvWithState", causal_conv_with_state},
          {"LinearAttention", linear_attention},
          {"com.microsoft.CausalConvWithState", causal_conv_with_state},
          {"com.microsoft.LinearAttention", linear_attention}};
}

}  // namespace anyshape::onnx
