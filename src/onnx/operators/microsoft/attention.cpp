// The attention operators that ONNX Runtime's optimiser and model builder write.

#include "onnx/operators/math/cast.h"
#include "onnx/operators/nn/heads.h"
#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

struct AttentionOperands {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

void refuse_inputs(Node& node, std::initializer_list<int> positions, std::string_view meaning) {
  for (const int position : positions) {
    if (node.has_input(position)) {
      unsupported("its input {} ({}) is not supported", position, meaning);
    }
  }
}

/// Adds to the last axis of `x` the part of `bias` from `start` on.
Tensor add_bias(Node& node, const Tensor& x, const Tensor& bias, const Expr& start) {
  require_rank(bias, 1, "its bias");
  const Expr end = start + x.shape.back();
  node.facts.require(bias.shape[0] - end, {"it has {} biases, but needs {}", {bias.shape[0], end}});
  return node.builder.compute(
      x.shape, [&](const Indices& i) { return x.at(i) + bias.at({start + i.back()}); });
}

/// Whether the key at `i` is not padding. `mask` has a flag for each key. Or it has the end of each
/// sequence's keys, optionally followed by their starts.
Scalar is_unpadded(Node& node, const Tensor& mask, const Shape& scores, const Indices& i) {
  if (mask.rank() == 1) {
    const Scalar key = size_as(mask.type, i[3]);
    Scalar is_before_end = less(key, mask.at({i[0]}));
    if (mask.shape[0] == 2 * scores[0]) {
      return both(is_before_end, less_equal(mask.at({scores[0] + i[0]}), key));
    }
    node.facts.require_equal(mask.shape[0], scores[0],
                             {"its mask has {} lengths for {} sequences"});
    return is_before_end;
  }
  if (mask.rank() != 2 && mask.rank() != 3) {
    unsupported("a mask of rank {} is not supported", mask.rank());
  }
  const auto masked_axes = [&](const Indices& all) {
    return join({all[0]}, part(all, 5 - mask.rank()));
  };
  require_broadcast_to(node.facts, mask.shape, masked_axes(scores));
  const Scalar flag = broadcast_at(mask, masked_axes(scores), masked_axes(i));
  return less(number(flag, 0), flag);
}

/// What Attention and MultiHeadAttention share. The last two are positions of inputs.
Tensor attend(Node& node, const AttentionOperands& x, const Expr& past, int mask_input,
              int bias_input) {
  Tensor scores = attention_scores(node, x.queries, x.keys, node.real("scale", 0));
  const float penalty = node.real("mask_filter_value", -10000);
  if (node.has_input(bias_input)) {
    scores = add_to_scores(node, scores, node.input_like(bias_input, scores));
  }
  if (node.has_input(mask_input)) {
    const Tensor mask = indices_input(node, mask_input);
    scores = node.builder.compute(scores.shape, [&](const Indices& i) {
      const Scalar score = scores.at(i);
      return score + select(is_unpadded(node, mask, scores.shape, i), number(score, 0),
                            number(score, penalty));
    });
  }
  if (node.flag("unidirectional")) {
    node.facts.require_equal(x.queries.shape[2], x.keys.shape[2] - past,
                             {"it is unidirectional, with {} queries but {} new keys"});
    scores = mask_future(node, scores, past);
  }
  return merge_heads(node, weigh_values(node, softmax_along(node, scores, {3}), x.values));
}

Tensor project(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor weights = node.input_like(1, x);
  require_rank(x, 3, "its input");
  require_rank(weights, 2, "its weights");
  const Expr inner = node.facts.require_equal(
      x.shape[2], weights.shape[0], {"its input has a size of {}, but its weights take {}"});
  return node.builder.reduce(with(x.shape, 2, weights.shape[1]), Reducer::sum, {inner},
                             [&](const Indices& i, const Indices& r) {
                               return x.at(with(i, 2, r[0])) * weights.at({r[0], i[2]});
                             });
}

AttentionOperands split_projection(Node& node, Tensor all) {
  if (node.has_input(2)) all = add_bias(node, all, node.input_like(2, all), 0);
  const std::vector<int64_t> declared = node.integers("qkv_hidden_sizes");
  const Shape sizes = declared.empty() ? Shape(3, sym::floor_div(all.shape[2], 3))
                                       : Shape(declared.begin(), declared.end());
  if (sizes.size() != 3) invalid("it has {} qkv_hidden_sizes, not 3", sizes.size());
  std::vector<Tensor> parts = split_lengths(node, all, 2, sizes);
  for (Tensor& each : parts) each = split_heads(node, each, head_count(node, "num_heads"));
  return {parts[0], parts[1], parts[2]};
}

/// The last three are positions of inputs.
void attend_to_projection(Node& node, const Tensor& projection, int mask_input, int past_input,
                          int bias_input) {
  if (node.flag("do_rotary")) unsupported("do_rotary is not supported");
  if (node.flag("past_present_share_buffer")) {
    unsupported("past_present_share_buffer is not supported");
  }
  node.ignore("rotary_embedding_dim");
  AttentionOperands x = split_projection(node, projection);
  const Expr new_keys = x.keys.shape[2];
  if (node.has_input(past_input)) {
    const Tensor past = node.input_like(past_input, x.keys);
    require_rank(past, 5, "its past");
    node.facts.require_equal(past.shape[0], 2, {"its past has {} parts, not {}"});
    x.keys = concatenate(node, {take(node, past, 0, 0), x.keys}, 2);
    x.values = concatenate(node, {take(node, past, 0, 1), x.values}, 2);
  }
  node.produce(attend(node, x, x.keys.shape[2] - new_keys, mask_input, bias_input));
  if (node.output_count() < 2) return;
  node.produce(
      concatenate(node, {insert_axes(node, x.keys, {0}), insert_axes(node, x.values, {0})}, 0));
}

void attention(Node& node) { attend_to_projection(node, project(node), 3, 4, 5); }

void quantized_attention(Node& node) {
  const Quantized x = quantized_with(node, node.input(0), 3, 6);
  const Quantized weights = quantized_with(node, node.input(1), 4, 7);
  require_rank(x.values, 3, "its input");
  require_rank(weights.values, 2, "its weights");
  attend_to_projection(node, real_product(node, x, weights), 5, 8, node.input_count());
}

void multi_head_attention(Node& node) {
  refuse_inputs(node, {8, 9}, "a shared or indirect cache");
  const int64_t heads = head_count(node, "num_heads");
  const Tensor first = node.float_input(0);
  if (first.rank() == 5 || !node.has_input(2)) {
    unsupported("packed queries, keys and values are not supported");
  }
  Expr bias_start;
  const auto operand = [&](int position) {
    Tensor x = node.input_like(position, first);
    // Keys and values that are already split into heads come from a KV cache, and have had their
    // bias added.
    if (position > 0 && x.rank() == 4) return x;
    require_rank(x, 3, "its queries, keys and values");
    if (node.has_input(3)) x = add_bias(node, x, node.input_like(3, first), bias_start);
    bias_start += x.shape[2];
    return split_heads(node, x, heads);
  };
  AttentionOperands x{operand(0), operand(1), operand(2)};
  const Expr new_keys = x.keys.shape[2];
  if (node.has_input(6) || node.has_input(7)) {
    x.keys = extend_cache(node, 6, x.keys);
    x.values = extend_cache(node, 7, x.values);
  }
  node.produce(attend(node, x, x.keys.shape[2] - new_keys, 4, 5));
  node.produce(x.keys);
  node.produce(x.values);
}

AttentionOperands grouped_operands(Node& node) {
  const int64_t heads = head_count(node, "num_heads");
  const int64_t shared = head_count(node, "kv_num_heads");
  const Tensor first = node.float_input(0);
  if (node.has_input(1)) {
    return {split_heads(node, first, heads), split_heads(node, node.input_like(1, first), shared),
            split_heads(node, node.input_like(2, first), shared)};
  }
  const std::vector<Tensor> parts =
      split_lengths(node, split_heads(node, first, heads + 2 * shared), 1, {heads, shared, shared});
  return {parts[0], parts[1], parts[2]};
}

/// Each sequence has a length of its own, new tokens included.
Lengths grouped_lengths(Node& node, const Expr& batch) {
  const Tensor last = indices_input(node, 5);
  require_least_rank(last, 1, "its seqlens_k");
  node.facts.require_equal(sym::product(last.shape), batch, {"it has {} lengths for {} sequences"});
  return [flat = node.builder.reshape(last, {batch})](const Expr& sequence) {
    return tensor::cast(DType::i64, flat.at({sequence})) + tensor::index_value(1);
  };
}

/// Where the new tokens go in the KV cache: [batch, tokens]. The tokens of a first prompt that lie
/// beyond its length are padding.
Tensor cache_positions(Node& node, const Tensor& queries, const Lengths& lengths) {
  const Expr& tokens = queries.shape[2];
  return node.builder.compute({queries.shape[0], tokens}, [&](const Indices& i) {
    const Scalar past = lengths(i[0]) - tensor::index_value(tokens);
    return maximum(past, number(past, 0)) + tensor::index_value(i[1]);
  });
}

/// The KV cache update: the past, lengthened to `total` if it is shorter, with `fresh` written at
/// `positions`.
Tensor update_cache(Node& node, int past_input, const Tensor& fresh, const Tensor& positions,
                    const Expr& total) {
  node.facts.require_equal(fresh.shape[2], positions.shape[1],
                           {"it has {} new keys or values for {} queries"});
  node.facts.require_equal(fresh.shape[0], positions.shape[0],
                           {"its keys or values have a batch of {}, but its queries {}"});
  const Tensor past = node.has_input(past_input) ? cache_input(node, past_input, fresh)
                                                 : narrow(node, fresh, 2, 0, 0);
  require_rank(past, 4, "its past");
  const Tensor room =
      node.builder.compute(with(fresh.shape, 2, sym::max(total - past.shape[2], 0)),
                           [&](const Indices&) { return tensor::constant_bits(past.type, 0); });
  const Tensor rows = node.builder.compute(fresh.shape, [&](const Indices& i) {
    return node.builder.checked_index(positions.at({i[0], i[2]}), total);
  });
  return node.builder.scatter(concatenate(node, {past, room}, 2), rows,
                              cast_tensor(node, fresh, past.type), 2, Reducer::none);
}

/// A first prompt counts up from the first of the positions that are given.
Tensor given_positions(Node& node, const Shape& tokens, const Expr& total) {
  const Tensor given = indices_input(node, 9);
  require_rank(given, 2, "its position_ids");
  require_broadcast_to(node.facts, given.shape, tokens);
  return node.builder.compute(tokens, [&](const Indices& i) {
    return select(tensor::holds(tokens[1] - total), given.at({0, 0}) + size_as(given.type, i[1]),
                  broadcast_at(given, tokens, i));
  });
}

void rotate_grouped(Node& node, AttentionOperands& x, const Tensor& in_cache, const Expr& total) {
  const bool is_interleaved = node.flag("rotary_interleaved");
  if (!node.flag("do_rotary")) return;
  const Tensor positions =
      node.has_input(9) ? given_positions(node, in_cache.shape, total) : in_cache;
  const Angles angles = angles_at_positions(
      node, x.queries, {node.input_like(7, x.keys), node.input_like(8, x.keys)}, positions);
  for (Tensor* operand : {&x.queries, &x.keys}) {
    *operand = rotate(node, *operand, angles, angles.cosines.shape[2], is_interleaved);
  }
}

Tensor grouped_softmax(Node& node, const Tensor& scores) {
  const bool is_smooth = node.integer("smooth_softmax", 0) == 1;
  if (node.has_input(11)) {
    const Tensor sinks = node.input_like(11, scores);
    require_rank(sinks, 1, "its head_sink");
    node.facts.require_equal(sinks.shape[0], scores.shape[1], {"it has {} sinks for {} heads"});
    return masked_softmax_along(node, scores, {3},
                                [&](const Indices& row) { return sinks.at({row[1]}); });
  }
  if (!is_smooth) return masked_softmax_along(node, scores, {3});
  return masked_softmax_along(node, scores, {3},
                              [&](const Indices&) { return tensor::constant(scores.type, 0); });
}

/// The RMS norm of each head, if the node has its weights at `position`.
Tensor normalize_heads(Node& node, const Tensor& x, int position, std::string_view epsilon_name) {
  const float epsilon = node.real(epsilon_name, node.real("qk_norm_epsilon", 1e-6F));
  if (!node.has_input(position)) return x;
  return normalize_layer(
             node, x,
             {3, epsilon, false, shaped_input(node, position, {x.shape[3]}, "each norm's weights")})
      .result;
}

void group_query_attention(Node& node) {
  refuse_inputs(node, {12, 13, 16}, "a quantised cache, or padded queries");
  if (node.flag("qk_output")) unsupported("qk_output is not supported");
  AttentionOperands x = grouped_operands(node);
  x.queries = normalize_heads(node, x.queries, 14, "q_norm_epsilon");
  x.keys = normalize_heads(node, x.keys, 15, "k_norm_epsilon");
  const Expr tokens = x.queries.shape[2];
  const Expr declared = node.size_input(6, "its total_sequence_length");
  const Reason reason{"it has {} new tokens in a total of {}", {tokens, declared}};
  const Expr total = node.builder.require_extent(declared, reason);
  node.facts.require(tokens - 1, reason);
  node.facts.require(total - tokens, reason);
  const Lengths lengths = grouped_lengths(node, x.queries.shape[0]);
  const Tensor positions = cache_positions(node, x.queries, lengths);
  rotate_grouped(node, x, positions, total);
  const Tensor keys = update_cache(node, 3, x.keys, positions, total);
  const Tensor values = update_cache(node, 4, x.values, positions, total);

  Tensor scores =
      attention_scores(node, x.queries, narrow(node, keys, 2, 0, total), node.real("scale", 0));
  scores = cap_scores(node, scores, node.real("softcap", 0));
  if (node.has_input(10)) {
    const Tensor bias = node.input_like(10, scores);
    require_rank(bias, 4, "its attention_bias");
    node.facts.require(bias.shape[3] - total,
                       {"its attention_bias covers {} keys of {}", {bias.shape[3], total}});
    scores = add_to_scores(node, scores, narrow(node, bias, 3, 0, total));
  }
  const int64_t window = node.integer("local_window_size", -1);
  const bool is_causal = node.flag("causal", true);
  if (!is_causal && window >= 0) invalid("it has a local_window_size, but is not causal");
  if (is_causal) {
    scores = mask_scores(node, scores, [&](const Indices& i) {
      const Scalar age = positions.at({i[0], i[2]}) - tensor::index_value(i[3]);
      const Scalar is_past = less_equal(number(age, 0), age);
      return window < 0 ? is_past : both(is_past, less(age, tensor::index_value(window)));
    });
  }
  scores = mask_padding(node, scores, lengths);
  // This causal mask is redundant, but it does not depend on the lengths, so the compiler can skip
  // the keys that it hides.
  if (is_causal) scores = mask_future(node, scores, total - tokens);
  node.produce(merge_heads(node, weigh_values(node, grouped_softmax(node, scores),
                                              narrow(node, values, 2, 0, total), lengths)));
  node.produce(keys);
  node.produce(values);
}

}  // namespace

Operators microsoft_attention_operators() {
  return {
      {"com.microsoft.Attention", attention},
      {"com.microsoft.GroupQueryAttention", group_query_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.QAttention", quantized_attention},
  };
}

}  // namespace anyshape::onnx
