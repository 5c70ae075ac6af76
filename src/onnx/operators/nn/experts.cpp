// Products with a matrix that data chooses for each row, and the mixtures of experts that are made
// of them. Each row reads only the weights of its own experts.

#include <cmath>

#include "onnx/operators/math/activation.h"
#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/quant/block_weights.h"
#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/registry.h"
#include "onnx/operators/tensor/gather.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// A matrix for each expert.
struct Experts {
  Shape shape;  ///< [experts, columns, K]
  /// An element. It reads each tensor with the `Load` that it is given.
  std::function<Scalar(const Indices&, const Load&)> at;
  std::optional<Tensor> bias;
};

Experts with_bias(Node& node, Experts experts, int position) {
  if (node.has_input(position)) {
    experts.bias = shaped_input(node, position, part(experts.shape, 0, 2), "each bias");
  }
  return experts;
}

Experts plain_experts(const Tensor& weights) {
  require_rank(weights, 3, "its weights");
  return {weights.shape, [=](const Indices& i, const Load& load) { return load(weights, i); }};
}

/// [rows, choices, columns], from `x` as [rows, choices or 1, K] and `chosen` as [rows, choices].
Tensor multiply(Node& node, const Tensor& x, const Tensor& chosen, const Experts& experts) {
  const Expr depth = node.facts.require_equal(
      x.shape[2], experts.shape[2], {"its rows have a size of {}, but its weights take {}"});
  require_rows(node, experts.shape[0], chosen);
  const auto of_expert = [&](const Indices& i) -> Load {
    return [&node, expert = chosen.at({i[0], i[1]})](const Tensor& source, Indices position) {
      return gathered(node, source, std::move(position), {0}, {expert});
    };
  };
  const Shape shape = join(chosen.shape, {experts.shape[1]});
  Tensor sums =
      node.builder.reduce(shape, Reducer::sum, {depth}, [&](const Indices& i, const Indices& r) {
        return x.at({i[0], x.shape[1] == 1 ? 0 : i[1], r[0]}) *
               experts.at({0, i[2], r[0]}, of_expert(i));
      });
  const std::optional<Tensor>& bias = experts.bias;
  if (!bias) return sums;
  return node.builder.compute(
      shape, [&](const Indices& i) { return sums.at(i) + of_expert(i)(*bias, {0, i[2]}); });
}

void grouped_matmul(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor chosen = indices_input(node, 2);
  require_rank(x, 2, "its input");
  require_rank(chosen, 2, "its group indices");
  node.facts.require_equal(chosen.shape[0], x.shape[0], {"it has indices for {} rows of {}"});
  Tensor weights = node.input_like(1, x);
  require_rank(weights, 3, "its weights");
  if (!node.flag("transB")) weights = move_axis(node, weights, 2, 1);
  node.produce(multiply(node, insert_axes(node, x, {1}), chosen,
                        with_bias(node, plain_experts(weights), 3)));
}

/// Each is [tokens, k].
struct Routes {
  Tensor experts;
  Tensor shares;
};

constexpr int router_weights_input = 14;

/// SparseMixer: the share of each of two experts is its softmax among those whose logits are within
/// 2% of its own. The first is left out for the second.
Tensor sparse_mixer(Node& node, const Tensor& logits, const Tensor& chosen, const Tensor& best) {
  node.facts.require_equal(chosen.shape[1], 2, {"its sparse mixer takes {} experts, not {}"});
  const Tensor sums = node.builder.reduce(
      chosen.shape, Reducer::sum, {logits.shape[1]}, [&](const Indices& i, const Indices& r) {
        const Scalar logit = logits.at({i[0], r[0]});
        const Scalar reach = maximum(unary(ScalarOp::abs, logit), best.at(i)) * number(logit, 0.02);
        const Scalar is_taken =
            both(tensor::holds(i[1] - 1), equal(chosen.at({i[0], 0}), size_as(chosen.type, r[0])));
        return select(either(is_taken, less(reach, best.at(i) - logit)), number(logit, 0),
                      unary(ScalarOp::exp, logit - best.at(i)));
      });
  return map(node, sums, [](const Scalar& sum) { return number(sum, 1) / sum; });
}

Routes route(Node& node, const Expr& tokens, const Expr& experts, bool normalizes) {
  const Tensor logits = shaped_input(node, 1, {tokens, experts}, "its router_probs");
  const int64_t k = node.integer("k", 1);
  const Reason reason{"it takes {} experts of {}", {k, experts}};
  node.facts.require(k - 1, reason);
  node.facts.require(experts - k, reason);
  const Tensor chosen = sorted_positions(node, logits, 1, true, k);
  const auto of_chosen = [&](const Tensor& all) {
    return node.builder.compute(chosen.shape, [&](const Indices& i) {
      return gathered(node, all, i, {1}, {chosen.at(i)});
    });
  };
  if (node.has_input(router_weights_input)) {
    const Tensor shares =
        of_chosen(shaped_input(node, router_weights_input, logits.shape, "its router_weights"));
    if (!normalizes) return {chosen, shares};
    const Tensor sums = reduce_axes(node, shares.shape, {1}, true, Reducer::sum,
                                    [&](const Indices& i) { return shares.at(i); });
    return {chosen, map(node, {shares, sums}, [](const Scalars& x) {
              return select(equal(x[1], number(x[1], 0)), x[1], x[0] / x[1]);
            })};
  }
  if (node.flag("use_sparse_mixer"))
    return {chosen, sparse_mixer(node, logits, chosen, of_chosen(logits))};
  return {chosen, normalizes ? softmax_along(node, of_chosen(logits), {1})
                             : of_chosen(softmax_along(node, logits, {1}))};
}

/// What lies between an expert's two layers. `second` is the product with FC3, if there is one.
Tensor activate(Node& node, const Tensor& first, const std::optional<Tensor>& second) {
  const std::string_view name = node.text("activation_type", "relu");
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  const float alpha = node.real("activation_alpha", 1);
  const float beta = node.real("activation_beta", 0);
  const float limit = node.real("swiglu_limit", INFINITY);
  if (name != "swiglu") {
    Unary function = std::identity();
    if (name == "silu") {
      function = [](const Scalar& x) { return swish(x, 1); };
    } else if (name == "gelu") {
      function = tanh_gelu;
    } else if (name != "identity") {
      function =
          find_activation(name == "relu" ? "Relu" : name, [](int, float usual) { return usual; });
    }
    const Tensor result = map(node, first, function);
    return second ? map(node, {result, *second}, [](const Scalars& x) { return x[0] * x[1]; })
                  : result;
  }
  const Expr size = second ? first.shape[2] : sym::floor_div(first.shape[2], 2);
  return node.builder.compute(with(first.shape, 2, size), [&](const Indices& i) {
    const auto half = [&](int which) {
      if (second) return (which == 0 ? first : *second).at(i);
      return first.at(with(i, 2, fusion == 2 ? i[2] + which * size : 2 * i[2] + which));
    };
    const Scalar most = tensor::constant(first.type, limit);
    const Scalar linear = minimum(maximum(half(1), number(most, -limit)), most);
    return swish(minimum(half(0), most), alpha) * (linear + number(most, beta));
  });
}

/// `layer` gives FC1, FC2 or FC3 for 0, 1 or 2, and rows of a size.
void mix(Node& node, bool has_third, bool normalizes,
         const std::function<Experts(int, const Expr& depth)>& layer) {
  const Tensor x = node.float_input(0);
  require_least_rank(x, 2, "its input");
  const Expr tokens = sym::product(part(x.shape, 0, x.rank() - 1));
  const Expr& width = x.shape.back();
  const Tensor rows = node.builder.reshape(x, {tokens, 1, width});
  const Experts first = layer(0, width);
  const Routes routes = route(node, tokens, first.shape[0], normalizes);
  std::optional<Tensor> third;
  if (has_third) {
    const Experts experts = layer(2, width);
    node.facts.require_equal(experts.shape[1], first.shape[1],
                             {"its FC3 has {} columns, but its FC1 {}"});
    third = multiply(node, rows, routes.experts, experts);
  }
  const Tensor hidden = activate(node, multiply(node, rows, routes.experts, first), third);
  const Tensor results = multiply(node, hidden, routes.experts, layer(1, hidden.shape[2]));
  node.facts.require_equal(results.shape[2], width, {"its experts give a size of {}, not {}"});
  const Tensor sums = node.builder.reduce(
      {tokens, width}, Reducer::sum, {results.shape[1]}, [&](const Indices& i, const Indices& r) {
        return results.at({i[0], r[0], i[1]}) * routes.shares.at({i[0], r[0]});
      });
  node.produce(node.builder.reshape(sums, x.shape));
}

void mixture(Node& node) {
  mix(node, node.has_input(6), node.flag("normalize_routing_weights"),
      [&](int number, const Expr&) {
        const int position = 2 + 2 * number;
        return with_bias(node, plain_experts(node.input_like(position, node.input(0))),
                         position + 1);
      });
}

Experts quantized_experts(Node& node, int number, const Expr& depth) {
  const int position = 2 + 3 * number;
  const int bits = read_bits(node, "expert_weight_bits");
  const Tensor bytes = node.input(position);
  const Tensor given = node.input_like(position + 1, node.input(0));
  require_rank(bytes, 3, "its weights");
  if (bytes.type != DType::u8) invalid("its weights must be uint8");
  node.facts.require_equal(bytes.shape[2] * (8 / bits), depth,
                           {"its weights take a size of {}, not {}"});
  const Shape columns = part(bytes.shape, 0, 2);
  const bool has_blocks = given.rank() == 3;
  const Expr blocks = has_blocks ? given.shape[2] : 1;
  node.facts.require(blocks - 1, {"its scales have {} blocks", {blocks}});
  const Expr block = sym::max(sym::ceil_div(depth, blocks), 1);
  const Tensor scales = in_rows(node, given, join(columns, {blocks}), "its scales");
  std::optional<Tensor> zero_points;
  if (node.has_input(11 + number)) {
    Shape shape = has_blocks ? scales.shape : columns;
    shape.back() = sym::ceil_div(shape.back(), 8 / bits);
    zero_points = in_rows(node, node.input_like(11 + number, bytes), shape, "its zero points");
  }
  const auto at = [=](const Indices& i, const Load& load) {
    const Indices of_block = with(i, 2, has_blocks ? sym::floor_div(i[2], block) : 0);
    const Scalar zero_point =
        zero_points ? unpacked(*zero_points, bits, part(of_block, 0, zero_points->rank()), load)
                    : tensor::constant(DType::i32, 1 << (bits - 1));
    return cast(scales.type, centred(unpacked(bytes, bits, i, load), zero_point)) *
           load(scales, of_block);
  };
  return with_bias(node, {join(columns, {depth}), at}, position + 2);
}

void quantized_mixture(Node& node) {
  if (node.text("quant_type", "int") != "int") unsupported("only integer weights are supported");
  if (node.integer("weights_prepacked", -1) > 0) unsupported("prepacked weights are not supported");
  // The scales' shape says the one, and the other only allows less accuracy.
  node.ignore("block_size");
  node.ignore("accuracy_level");
  mix(node, node.has_input(8), node.flag("normalize_routing_weights"),
      [&](int number, const Expr& depth) { return quantized_experts(node, number, depth); });
}

}  // namespace

Operators expert_operators() {
  return {{"GroupedMatMul", grouped_matmul},
          {"com.microsoft.MoE", mixture},
          {"com.microsoft.QMoE", quantized_mixture}};
}

}  // namespace anyshape::onnx
