// Layer normalisations that ONNX Runtime's optimiser has joined with the sum before them.

#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

Tensor plus(Node& node, const Tensor& x, const Tensor& addend) {
  require_broadcast_to(node.facts, addend.shape, x.shape);
  return node.builder.compute(
      x.shape, [&](const Indices& i) { return x.at(i) + broadcast_at(addend, x.shape, i); });
}

/// Over the last axis, by the scale at `scale_input` and, if it `centres`, any bias after that.
Normalized normalize_sum(Node& node, const Tensor& sum, int scale_input, bool centres) {
  LayerNorm norm{sum.rank() - 1, node.real("epsilon", 1e-12F), centres,
                 node.input_like(scale_input, sum)};
  if (centres && node.has_input(scale_input + 1)) norm.bias = node.input_like(scale_input + 1, sum);
  return normalize_layer(node, sum, norm);
}

template <bool centres>
void skip_layer_normalization(Node& node) {
  Tensor sum = node.float_input(0);
  require_least_rank(sum, 1, "its input");
  constexpr int bias_input = centres ? 4 : 3;
  if (node.has_input(bias_input)) sum = plus(node, sum, node.input_like(bias_input, sum));
  sum = plus(node, sum, node.input_like(1, sum));
  const auto [result, mean, inverse_deviation] = normalize_sum(node, sum, 2, centres);
  for (const Tensor& output : {result, mean, inverse_deviation, sum}) node.produce(output);
}

Tensor embed(Node& node, const Tensor& table, const Tensor& ids) {
  require_rank(table, 2, "each embedding table");
  require_rank(ids, 2, "its ids");
  require_rows(node, table.shape[0], ids);
  return node.builder.compute(join(ids.shape, {table.shape[1]}), [&](const Indices& i) {
    return gathered(node, table, {0, i[2]}, {0}, {ids.at({i[0], i[1]})});
  });
}

Tensor embed_positions(Node& node, const Tensor& words) {
  const Tensor table = node.input_like(3, words);
  if (node.has_input(8)) return embed(node, table, indices_input(node, 8));
  require_rank(table, 2, "each embedding table");
  const Expr& length = words.shape[1];
  node.facts.require(table.shape[0] - length,
                     {"it has {} tokens, but only {} positions", {length, table.shape[0]}});
  return narrow(node, table, 0, 0, length);
}

Tensor count_unmasked(Node& node, const Shape& tokens) {
  if (!node.has_input(7)) {
    return node.builder.compute({tokens[0]},
                                [](const Indices&) { return tensor::constant(DType::i32, 0); });
  }
  const Tensor mask = indices_input(node, 7);
  require_broadcast_to(node.facts, mask.shape, tokens);
  return reduce_axes(node, tokens, {1}, false, Reducer::sum, [&](const Indices& i) {
    const Scalar flag = broadcast_at(mask, tokens, i);
    return tensor::cast(DType::i32, equal(flag, number(flag, 1)));
  });
}

void embed_layer_normalization(Node& node) {
  node.ignore("mask_index_type");
  const Tensor ids = indices_input(node, 0);
  Tensor sum = embed(node, node.float_input(2), ids);
  sum = plus(node, sum, embed_positions(node, sum));
  if (node.has_input(1)) {
    sum = plus(node, sum, embed(node, node.input_like(4, sum), indices_input(node, 1)));
  }
  node.produce(normalize_sum(node, sum, 5, true).result);
  node.produce(count_unmasked(node, ids.shape));
  node.produce(sum);
}

}  // namespace

Operators microsoft_normalization_operators() {
  return {
      {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization},
      {"com.microsoft.SkipLayerNormalization", skip_layer_normalization<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_normalization<false>},
  };
}

}  // namespace anyshape::onnx
