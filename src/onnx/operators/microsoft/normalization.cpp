// Normalisations that ONNX Runtime's optimiser has joined with their neighbours.

#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/tensor/gather.h"
#include "onnx/operators/tensor/permute.h"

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

/// The rows of `table` for the positions of `words`.
Tensor first_rows(Node& node, const Tensor& table, const Tensor& words) {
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
  const Tensor positions = node.input_like(3, sum);
  sum = plus(node, sum,
             node.has_input(8) ? embed(node, positions, indices_input(node, 8))
                               : first_rows(node, positions, sum));
  if (node.has_input(1)) {
    sum = plus(node, sum, embed(node, node.input_like(4, sum), indices_input(node, 1)));
  }
  node.produce(normalize_sum(node, sum, 5, true).result);
  node.produce(count_unmasked(node, ids.shape));
  node.produce(sum);
}

void quantized_embed_layer_normalization(Node& node) {
  // `values` come from the input at `position`.
  const auto real = [&](int position, const Tensor& values) {
    return dequantize(node, quantized_with(node, values, position + 6, position + 11));
  };
  const Tensor ids = indices_input(node, 0);
  Tensor sum = real(2, embed(node, node.input(2), ids));
  sum = plus(node, sum, real(3, first_rows(node, node.input(3), sum)));
  if (node.has_input(1))
    sum = plus(node, sum, real(4, embed(node, node.input(4), indices_input(node, 1))));
  const LayerNorm norm{2, node.real("epsilon", 1e-12F), true, real(5, node.input(5)),
                       real(6, node.input(6))};
  node.produce(normalize_layer(node, sum, norm).result);
  node.produce(count_unmasked(node, ids.shape));
}

void group_norm(Node& node) {
  const Tensor x = node.float_input(0);
  require_least_rank(x, 3, "its input");
  const int channels = node.flag("channels_last", true) ? x.rank() - 1 : 1;
  Tensor y = normalize_groups(node, move_axis(node, x, channels, 1), node.integer("groups"), false);
  if (node.flag("activation"))
    y = map(node, y, [](const Scalar& value) { return swish(value, 1); });
  node.produce(move_axis(node, y, 1, channels));
}

}  // namespace

Operators microsoft_normalization_operators() {
  return {
      {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization},
      {"com.microsoft.GroupNorm", group_norm},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embed_layer_normalization},
      {"com.microsoft.SkipLayerNormalization", skip_layer_normalization<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_normalization<false>},
  };
}

}  // namespace anyshape::onnx
