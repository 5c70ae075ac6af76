// GroupQueryAttention and SparseAttention, which onnxruntime-genai's model builder writes.

#include "onnx/operators/microsoft/grouped_cache.h"
#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

constexpr int query_lengths_input = 16;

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

/// The input at `position`, which has a count for each sequence, plus `more`.
Lengths counts_input(Node& node, int position, const Expr& batch, int more) {
  const Tensor counts = indices_input(node, position);
  require_least_rank(counts, 1, "its lengths");
  node.facts.require_equal(sym::product(counts.shape), batch,
                           {"it has {} lengths for {} sequences"});
  return [flat = node.builder.reshape(counts, {batch}), more](const Expr& sequence) {
    return tensor::cast(DType::i64, flat.at({sequence})) + tensor::index_value(more);
  };
}

/// The tokens of a first prompt that lie beyond its length are padding.
TokenCounts count_tokens(Node& node, const AttentionOperands& x, const Lengths& after,
                         int total_input) {
  const Expr& batch = x.queries.shape[0];
  const Expr& tokens = x.queries.shape[2];
  for (const Tensor& fresh : {x.keys, x.values}) {
    node.facts.require_equal(fresh.shape[2], tokens,
                             {"it has {} new keys or values for {} queries"});
    node.facts.require_equal(fresh.shape[0], batch,
                             {"its keys or values have a batch of {}, but its queries {}"});
  }
  const Expr declared = node.size_input(total_input, "its total_sequence_length");
  const Reason reason{"it has {} new tokens in a total of {}", {tokens, declared}};
  const Expr total = node.builder.require_extent(declared, reason);
  const bool is_padded = node.has_input(query_lengths_input);
  node.facts.require(tokens - 1, reason);
  node.facts.require(total - (is_padded ? 1 : tokens), reason);
  Lengths fresh = [=](const Expr&) { return tensor::index_value(tokens); };
  if (is_padded) fresh = counts_input(node, query_lengths_input, batch, 0);
  return {[=](const Expr& b) { return maximum(after(b) - fresh(b), tensor::index_value(0)); },
          after, total};
}

/// [batch, tokens]
Tensor new_positions(Node& node, const Tensor& queries, const TokenCounts& counts) {
  return node.builder.compute({queries.shape[0], queries.shape[2]}, [&](const Indices& i) {
    const Scalar position = counts.before(i[0]) + tensor::index_value(i[1]);
    // Padding must not leave the tables of angles.
    return node.has_input(query_lengths_input)
               ? minimum(position, tensor::index_value(counts.most - 1))
               : position;
  });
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

void rotate_grouped(Node& node, AttentionOperands& x, const Tensor& positions, int cosines_input) {
  const bool is_interleaved = node.flag("rotary_interleaved");
  if (!node.flag("do_rotary")) return;
  const Angles tables{node.input_like(cosines_input, x.keys),
                      node.input_like(cosines_input + 1, x.keys)};
  const Angles angles = angles_at_positions(node, x.queries, tables, positions);
  const auto rotated = [&](const Tensor& heads) {
    return rotate(node, heads, angles, angles.cosines.shape[2], is_interleaved);
  };
  if (node.has_input(1) || node.has_input(14) || node.has_input(15)) {
    x.queries = rotated(x.queries);
    x.keys = rotated(x.keys);
    return;
  }
  // Where they come packed, one kernel rotates both.
  const Shape counts{x.queries.shape[1], x.keys.shape[1]};
  const Tensor packed = split_heads(node, node.float_input(0), counts[0] + 2 * counts[1]);
  const std::vector<Tensor> parts =
      split_lengths(node, rotated(narrow(node, packed, 1, 0, counts[0] + counts[1])), 1, counts);
  x.queries = parts[0];
  x.keys = parts[1];
}

/// As a bound on a size, this also tells a Generator the model's context.
void require_context(Node& node, const Expr& total) {
  const Tensor cosines = node.input(7);
  require_rank(cosines, 2, "its tables of cosines and sines");
  node.facts.require(cosines.shape[0] - total,
                     {"it has {} tokens, but angles for {}", {total, cosines.shape[0]}});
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

/// The bias has a column for each position, also of those that a sliding window has evicted.
Tensor add_attention_bias(Node& node, const Tensor& scores, const Expr& total,
                          const Lengths& evicted) {
  const Tensor bias = node.input_like(10, scores);
  require_rank(bias, 4, "its attention_bias");
  node.facts.require(bias.shape[3] - total,
                     {"its attention_bias covers {} keys of {}", {bias.shape[3], total}});
  if (!evicted) return add_to_scores(node, scores, narrow(node, bias, 3, 0, total));
  const Shape whole = with(scores.shape, 3, bias.shape[3]);
  require_broadcast_to(node.facts, bias.shape, whole);
  return node.builder.compute(scores.shape, [&](const Indices& i) {
    const Scalar column =
        minimum(evicted(i[0]) + tensor::index_value(i[3]), tensor::index_value(total - 1));
    return scores.at(i) +
           gathered(node, bias, broadcast_indices(bias.shape, whole, with(i, 3, 0)), {3}, {column});
  });
}

Tensor mask_keys(Node& node, Tensor scores, const Tensor& queries, const TokenCounts& rows) {
  const int64_t window = node.integer("local_window_size", -1);
  if (!node.flag("causal", true)) {
    if (window >= 0) invalid("it has a local_window_size, but is not causal");
    return mask_padding(node, scores, rows.after);
  }
  const Tensor own = new_positions(node, queries, rows);
  scores = mask_scores(node, scores, [&](const Indices& i) {
    const Scalar age = own.at({i[0], i[2]}) - tensor::index_value(i[3]);
    const Scalar is_past = less_equal(number(age, 0), age);
    return window < 0 ? is_past : both(is_past, less(age, tensor::index_value(window)));
  });
  scores = mask_padding(node, scores, rows.after);
  if (node.has_input(query_lengths_input)) return scores;
  // This causal mask is redundant, but it does not depend on the lengths, so the compiler can skip
  // the keys that it hides.
  return mask_future(node, scores, rows.most - queries.shape[2]);
}

void group_query_attention(Node& node) {
  AttentionOperands x = grouped_operands(node);
  x.queries = normalize_heads(node, x.queries, 14, "q_norm_epsilon");
  x.keys = normalize_heads(node, x.keys, 15, "k_norm_epsilon");
  const Expr tokens = x.queries.shape[2];
  const TokenCounts counts = count_tokens(node, x, counts_input(node, 5, x.queries.shape[0], 1), 6);
  const Tensor counted = new_positions(node, x.queries, counts);
  if (node.flag("do_rotary") && !node.has_input(9)) require_context(node, counts.most);
  rotate_grouped(
      node, x, node.has_input(9) ? given_positions(node, counted.shape, counts.most) : counted, 7);
  const UpdatedCache keys = update_cache(node, true, x.keys, counts);
  const UpdatedCache values = update_cache(node, false, x.values, counts);
  const CacheRows rows = cache_rows(node, counts, tokens);

  Tensor scores = attention_scores(node, x.queries, keys.rows, node.real("scale", 0));
  scores = cap_scores(node, scores, node.real("softcap", 0));
  if (node.has_input(10)) scores = add_attention_bias(node, scores, counts.most, rows.evicted);
  scores = mask_keys(node, scores, x.queries, rows.counts);
  const Tensor weights = grouped_softmax(node, scores);
  node.produce(merge_heads(node, weigh_values(node, weights, values.rows, rows.counts.after)));
  node.produce(keys.present);
  node.produce(values.present);
  if (const int64_t which = node.integer("qk_output", 0)) {
    if (rows.evicted) invalid("it has both a qk_output and a sliding_window_cache");
    if (which != 1) return node.produce(weights);
    // As in ONNX Runtime, a hidden key has the score 0.
    node.produce(map(node, scores, [](const Scalar& score) {
      return select(equal(score, identity(Reducer::max, score->type)), number(score, 0), score);
    }));
  }
}

/// [layouts, blocks, blocks]: 1 where a block of queries sees a block of keys. The node has them as
/// compressed sparse rows.
Tensor visible_blocks(Node& node) {
  const Tensor starts = indices_input(node, 5);
  const Tensor columns = node.input_like(6, starts);
  for (const Tensor& table : {starts, columns}) require_rank(table, 2, "its tables of blocks");
  node.facts.require_equal(starts.shape[0], columns.shape[0], {"it has rows for {} layouts of {}"});
  for (const Expr& spare : {starts.shape[0] - 1, starts.shape[1] - 2}) {
    node.facts.require(spare, {"it has no blocks"});
  }
  const Expr blocks = starts.shape[1] - 1;
  return node.builder.reduce(
      {starts.shape[0], blocks, blocks}, Reducer::max, {columns.shape[1]},
      [&](const Indices& i, const Indices& r) {
        const Scalar entry = size_as(starts.type, r[0]);
        const Scalar is_in_row = both(less_equal(starts.at({i[0], i[1]}), entry),
                                      less(entry, starts.at({i[0], i[1] + 1})));
        return tensor::cast(DType::i32, both(is_in_row, equal(columns.at({i[0], r[0]}),
                                                              size_as(starts.type, i[2]))));
      });
}

void sparse_attention(Node& node) {
  AttentionOperands x = grouped_operands(node);
  const TokenCounts counts = count_tokens(node, x, counts_input(node, 8, x.queries.shape[0], 0), 7);
  const Tensor positions = new_positions(node, x.queries, counts);
  rotate_grouped(node, x, positions, 9);
  const UpdatedCache keys = update_cache(node, true, x.keys, counts);
  const UpdatedCache values = update_cache(node, false, x.values, counts);

  const int64_t size = node.integer("sparse_block_size");
  if (size < 1) invalid("its sparse_block_size is {}", size);
  const Tensor blocks = visible_blocks(node);
  const Expr covered = blocks.shape[1] * size;
  node.facts.require(covered - counts.most,
                     {"its blocks cover {} tokens of {}", {covered, counts.most}});
  const Tensor scores = mask_scores(
      node, attention_scores(node, x.queries, keys.rows, node.real("scale", 0)),
      [&](const Indices& i) {
        const Scalar flag =
            gathered(node, blocks, {sym::mod(i[1], blocks.shape[0]), 0, sym::floor_div(i[3], size)},
                     {1}, {positions.at({i[0], i[2]}) / tensor::index_value(size)});
        return less(number(flag, 0), flag);
      });
  const Tensor weights =
      masked_softmax_along(node, mask_keys(node, scores, x.queries, counts), {3});
  node.produce(merge_heads(node, weigh_values(node, weights, values.rows, counts.after)));
  node.produce(keys.present);
  node.produce(values.present);
}

}  // namespace

Operators grouped_attention_operators() {
  return {{"com.microsoft.GroupQueryAttention", group_query_attention},
          {"com.microsoft.SparseAttention", sparse_attention}};
}

}  // namespace anyshape::onnx
