// The attention operators that ONNX Runtime's optimiser writes.

#include "onnx/operators/math/cast.h"
#include "onnx/operators/nn/heads.h"
#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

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

struct Attended {
  Tensor result;
  Tensor scores;  ///< Before the softmax.
};

/// What these operators share. The last two are positions of inputs.
Attended attend(Node& node, const AttentionOperands& x, const Expr& past, int mask_input,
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
  return {merge_heads(node, weigh_values(node, softmax_along(node, scores, {3}), x.values)),
          scores};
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
  node.produce(attend(node, x, x.keys.shape[2] - new_keys, mask_input, bias_input).result);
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

/// Where a node has each of its inputs.
struct InputPositions {
  int bias, mask, attention_bias, past_keys, past_length, beams;
};

AttentionOperands separate_operands(Node& node, int bias_input) {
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
    if (node.has_input(bias_input)) {
      x = add_bias(node, x, node.input_like(bias_input, first), bias_start);
    }
    bias_start += x.shape[2];
    return split_heads(node, x, heads);
  };
  return {operand(0), operand(1), operand(2)};
}

/// A cache of fixed capacity, with `fresh` written after its first `past` rows.
Tensor write_into_cache(Node& node, int position, const Tensor& fresh, const Expr& past) {
  const Tensor cache = cache_input(node, position, fresh);
  require_rank(cache, 4, "its past");
  const Expr end = past + fresh.shape[2];
  node.facts.require(cache.shape[2] - end,
                     {"it has {} tokens, but its cache has room for {}", {end, cache.shape[2]}});
  for (const int axis : {0, 1, 3}) {
    node.facts.require_equal(fresh.shape[axis], cache.shape[axis],
                             {"its new keys or values have a size of {} where its cache has {}"});
  }
  const Tensor rows = node.builder.conform(fresh, with(cache.shape, 2, fresh.shape[2]));
  return node.builder.insert(cache, cast_tensor(node, rows, cache.type), {0, 0, past, 0});
}

/// In a beam search, each of the `past` rows is read from the beam that `beams` names for it.
Tensor follow_beams(Node& node, const Tensor& rows, const Tensor& beams, const Expr& past) {
  require_rank(beams, 3, "its cache_indirection");
  const Expr& width = beams.shape[1];
  node.facts.require(width - 1, {"it has {} beams", {width}});
  node.facts.require_equal(beams.shape[0] * width, rows.shape[0],
                           {"its cache_indirection has {} beams for a batch of {}"});
  node.facts.require(
      beams.shape[2] - rows.shape[2],
      {"its cache_indirection covers {} tokens of {}", {beams.shape[2], rows.shape[2]}});
  return node.builder.compute(rows.shape, [&](const Indices& i) {
    const Expr search = sym::floor_div(i[0], width);
    const Scalar named = tensor::cast(DType::i64, beams.at({search, sym::mod(i[0], width), i[2]}));
    const Scalar source =
        select(tensor::holds(past - 1 - i[2]), named + tensor::index_value(search * width),
               tensor::index_value(i[0]));
    return gathered(node, rows, i, {0}, {source});
  });
}

void attend_to_operands(Node& node, const InputPositions& at) {
  AttentionOperands x = separate_operands(node, at.bias);
  const Expr new_keys = x.keys.shape[2];
  AttentionOperands present = x;
  const bool has_past = node.has_input(at.past_keys) || node.has_input(at.past_keys + 1);
  if (has_past && node.has_input(at.past_length)) {
    const Expr given = node.size_input(at.past_length, "its past_sequence_length");
    const Expr past = node.builder.require_extent(given, {"its past has a length of {}", {given}});
    present.keys = write_into_cache(node, at.past_keys, x.keys, past);
    present.values = write_into_cache(node, at.past_keys + 1, x.values, past);
    const auto in_use = [&](const Tensor& cache) {
      const Tensor rows = narrow(node, cache, 2, 0, past + new_keys);
      return node.has_input(at.beams)
                 ? follow_beams(node, rows, indices_input(node, at.beams), past)
                 : rows;
    };
    x = {x.queries, in_use(present.keys), in_use(present.values)};
  } else if (has_past) {
    x.keys = extend_cache(node, at.past_keys, x.keys);
    x.values = extend_cache(node, at.past_keys + 1, x.values);
    present = x;
  }
  const Attended attended = attend(node, x, x.keys.shape[2] - new_keys, at.mask, at.attention_bias);
  for (const Tensor& output : {attended.result, present.keys, present.values, attended.scores}) {
    node.produce(output);
  }
}

void multi_head_attention(Node& node) {
  attend_to_operands(
      node,
      {.bias = 3, .mask = 4, .attention_bias = 5, .past_keys = 6, .past_length = 8, .beams = 9});
}

void decoder_attention(Node& node) {
  // Its inputs and outputs say the same.
  node.ignore("past_present_share_buffer");
  node.ignore("output_qk");
  attend_to_operands(
      node,
      {.bias = 10, .mask = 3, .attention_bias = 4, .past_keys = 5, .past_length = 7, .beams = 9});
}

}  // namespace

Operators microsoft_attention_operators() {
  return {
      {"com.microsoft.Attention", attention},
      {"com.microsoft.DecoderMaskedMultiHeadAttention", decoder_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.QAttention", quantized_attention},
  };
}

}  // namespace anyshape::onnx
