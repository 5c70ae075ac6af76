// ONNX's Attention, and the rotary embeddings.

#include <array>

#include "onnx/operators/math/cast.h"
#include "onnx/operators/nn/heads.h"
#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

Tensor heads_input(Node& node, int position, const Tensor& like, std::string_view heads) {
  Tensor x = node.input_like(position, like);
  if (x.rank() == 3) return split_heads(node, x, head_count(node, heads));
  require_rank(x, 4, "its queries, keys and values");
  node.ignore(heads);
  return x;
}

Tensor apply_mask(Node& node, const Tensor& scores, Tensor mask) {
  const Expr& keys = scores.shape[3];
  // From opset 24 on, a mask that ends early hides the remaining keys.
  if (node.opset >= 24 && mask.rank() > 0 && !(mask.shape.back() == keys)) {
    const Expr given = mask.shape.back();
    node.facts.require(keys - given, {"its mask covers {} keys, but it has {}", {given, keys}});
    mask = node.builder.compute(with(mask.shape, mask.rank() - 1, keys), [&](const Indices& i) {
      return tensor::guarded_load(mask.value, i, {given - 1 - i.back()},
                                  identity(Reducer::max, mask.type));
    });
  }
  require_broadcast_to(node.facts, mask.shape, scores.shape);
  const auto mask_at = [&](const Indices& i) { return broadcast_at(mask, scores.shape, i); };
  if (mask.type == DType::boolean) return mask_scores(node, scores, mask_at);
  // The mask alone decides which keys are hidden, even where a score is NaN or infinite.
  return node.builder.compute(scores.shape, [&](const Indices& i) {
    const Scalar bias = tensor::cast(scores.type, mask_at(i));
    return select(equal(bias, identity(Reducer::max, scores.type)), bias, scores.at(i) + bias);
  });
}

/// Null without a nonpad_kv_seqlen.
Lengths unpadded_lengths(Node& node, const Expr& batch) {
  if (!node.has_input(6)) return nullptr;
  if (node.has_input(4)) invalid("it cannot have both a nonpad_kv_seqlen and a past");
  const Tensor lengths = indices_input(node, 6);
  require_rank(lengths, 1, "its nonpad_kv_seqlen");
  node.facts.require_equal(lengths.shape[0], batch, {"it has {} lengths for {} sequences"});
  return [=](const Expr& sequence) { return tensor::cast(DType::i64, lengths.at({sequence})); };
}

/// Negative where the window is open on that side.
int64_t window_size(Node& node, std::string_view name) {
  const int64_t size = node.opset >= 25 ? node.integer(name, -1) : -1;
  if (size < -1) invalid("its {} is {}", name, size);
  return size;
}

/// Hides the keys that `is_causal` and the window rule out. The queries follow `past` keys, or with
/// `lengths` are the last tokens of each sequence.
Tensor mask_by_distance(Node& node, Tensor scores, const Expr& past, const Lengths& lengths) {
  const int64_t behind = window_size(node, "left_window_size");
  const int64_t right = window_size(node, "right_window_size");
  const int64_t ahead = node.flag("is_causal") ? 0 : right;
  const Expr queries = scores.shape[2];
  const auto age = [&](const Indices& i) {
    const Scalar offset =
        lengths ? lengths(i[0]) - tensor::index_value(queries) : tensor::index_value(past);
    return offset + tensor::index_value(i[2] - i[3]);
  };
  if (behind >= 0) {
    scores = mask_scores(node, scores, [&](const Indices& i) {
      return less_equal(age(i), tensor::index_value(behind));
    });
  }
  if (ahead < 0) return scores;
  return mask_scores(node, scores, [&](const Indices& i) {
    return less_equal(tensor::index_value(-ahead), age(i));
  });
}

void attention(Node& node) {
  const Tensor first = node.float_input(0);
  const Tensor queries = heads_input(node, 0, first, "q_num_heads");
  Tensor keys = heads_input(node, 1, first, "kv_num_heads");
  Tensor values = heads_input(node, 2, first, "kv_num_heads");
  const Expr new_keys = keys.shape[2];
  if (node.has_input(4) || node.has_input(5)) {
    keys = extend_cache(node, 4, keys);
    values = extend_cache(node, 5, values);
  }
  // No narrower softmax is offered.
  const DType softmax_type =
      node.type("softmax_precision", first.type) == DType::f64 ? DType::f64 : first.type;

  const Tensor scores = attention_scores(node, queries, keys, node.real("scale", 0));
  const Tensor capped = cap_scores(node, scores, node.real("softcap", 0));
  const Lengths lengths = unpadded_lengths(node, scores.shape[0]);
  Tensor masked = node.has_input(3) ? apply_mask(node, capped, node.input(3)) : capped;
  if (lengths) masked = mask_padding(node, masked, lengths);
  masked = mask_by_distance(node, masked, keys.shape[2] - new_keys, lengths);
  const Tensor probabilities = cast_tensor(
      node, masked_softmax_along(node, cast_tensor(node, masked, softmax_type), {3}), first.type);
  const Tensor result = weigh_values(node, probabilities, values, lengths);

  const std::array steps{scores, capped, masked, probabilities};
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(steps)) invalid("its qk_matmul_output_mode is {}", shown);
  node.produce(first.rank() == 3 ? merge_heads(node, result) : result);
  for (const Tensor& output : {keys, values, steps[shown]}) node.produce(output);
}

void produce_rotated(Node& node, const Tensor& x, const Angles& angles) {
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  if (declared < 0) invalid("its rotary_embedding_dim is {}", declared);
  const Expr size = declared > 0 ? declared : x.shape[3];
  node.facts.require(-sym::mod(size, 2), {"it cannot rotate {} elements in pairs", {size}});
  const Tensor result = rotate(node, x, angles, sym::floor_div(size, 2), node.flag("interleaved"));
  node.produce(node.input(0).rank() == 3 ? merge_heads(node, result) : result);
}

void rotary_embedding(Node& node) {
  const Tensor x = heads_input(node, 0, node.float_input(0), "num_heads");
  Angles angles{node.input_like(1, x), node.input_like(2, x)};
  if (node.has_input(3)) angles = angles_at_positions(node, x, angles, indices_input(node, 3));
  produce_rotated(node, x, angles);
}

void microsoft_rotary_embedding(Node& node) {
  if (node.flag("is_packed_batching")) unsupported("packed batches are not supported");
  if (node.real("scale", 1) != 1) unsupported("a scale other than 1 is not supported");
  Tensor x = node.float_input(0);
  const Angles tables{node.input_like(2, x), node.input_like(3, x)};
  require_rank(tables.cosines, 2, "its cosines");
  if (x.rank() == 3 && node.integer("num_heads", 0) == 0) {
    const Expr size = 2 * tables.cosines.shape[1];
    node.facts.require(size - 1, {"its table of cosines is empty"});
    const Expr heads = sym::floor_div(x.shape[2], size);
    node.facts.require(heads - 1, {"it has no room for a head of {} in {}", {size, x.shape[2]}});
    x = split_heads(node, x, heads);
  } else {
    x = heads_input(node, 0, x, "num_heads");
  }
  const Tensor positions = indices_input(node, 1);
  if (positions.rank() == 2) {
    return produce_rotated(node, x, angles_at_positions(node, x, tables, positions));
  }
  const Scalar start =
      tensor::cast(DType::i64, only_element(node, positions, "its first position"));
  produce_rotated(node, x, look_up_angles(node, x, tables, [&](const Indices& token) {
                    return start + tensor::index_value(token[1]);
                  }));
}

/// Each pair takes its angle from one of three positions: in time, in height or in width.
void multimodal_rotary_embedding(Node& node) {
  if (node.flag("is_packed_batching")) unsupported("packed batches are not supported");
  const Tensor x = heads_input(node, 0, node.float_input(0), "num_heads");
  const Tensor positions = indices_input(node, 1);
  require_rank(positions, 3, "its position_ids");
  node.facts.require_equal(positions.shape[0], 3, {"it has {} kinds of position, not {}"});
  const std::vector<int64_t> sections = node.integers("mrope_section");
  if (sections.size() != 3) invalid("its mrope_section has {} entries, not 3", sections.size());
  const bool is_interleaved = node.flag("mrope_layout");
  const auto kind_of = [&](const Expr& pair) {
    if (!is_interleaved) {
      return sym::select(pair - sections[0] - sections[1], 2,
                         sym::select(pair - sections[0], 1, 0));
    }
    const Expr kind = sym::mod(pair, 3);
    return sym::select(3 * sym::select(kind - 2, sections[2], sections[1]) - 1 - pair, kind, 0);
  };
  const float scale = node.real("scale", 1);
  const auto look_up = [&](const Tensor& table) {
    require_rank(table, 2, "its tables of cosines and sines");
    require_rows(node, table.shape[0], x);
    const Shape tokens{x.shape[0], x.shape[2]};
    require_broadcast_to(node.facts, part(positions.shape, 1), tokens);
    return node.builder.compute(join(tokens, {table.shape[1]}), [&](const Indices& i) {
      const Indices token = broadcast_indices(part(positions.shape, 1), tokens, part(i, 0, 2));
      const Scalar entry =
          gathered(node, table, {0, i[2]}, {0}, {positions.at(join({kind_of(i[2])}, token))});
      return entry * number(entry, scale);
    });
  };
  produce_rotated(node, x, {look_up(node.input_like(2, x)), look_up(node.input_like(3, x))});
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention},
      {"RotaryEmbedding", rotary_embedding},
      {"com.microsoft.MRotaryEmbedding", multimodal_rotary_embedding},
      {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding},
  };
}

}  // namespace anyshape::onnx
