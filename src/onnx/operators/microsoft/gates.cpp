// The gates and gated norms that onnxruntime-genai's builder writes as one node each.

#include "onnx/operators/math/activation.h"
#include "onnx/operators/math/cast.h"
#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/nn/positions.h"

namespace anyshape::onnx {
namespace {

/// The RMS norm of each run of `width` elements along the last axis.
Tensor normalize_runs(Node& node, const Tensor& x, const Expr& width) {
  require_least_rank(x, 1, "its input");
  node.facts.require(width - 1, {"it normalises runs of {} elements", {width}});
  const Expr runs = sym::floor_div(x.shape.back(), width);
  node.facts.require_equal(x.shape.back(), runs * width,
                           {"a size of {} is no multiple of {}", {x.shape.back(), width}});
  const Tensor split = node.builder.reshape(x, join(part(x.shape, 0, x.rank() - 1), {runs, width}));
  const Tensor ones =
      node.builder.compute({width}, [&](const Indices&) { return tensor::constant(x.type, 1); });
  const Tensor normal =
      normalize_layer(node, split, {x.rank(), node.real("epsilon", 1e-5F), false, ones}).result;
  return node.builder.reshape(normal, x.shape);
}

/// `x` times `scale`, which is repeated along the elements of `x` in their order.
Tensor scaled(Node& node, const Tensor& x, const Tensor& scale, int trailing_axes) {
  const Tensor flat = cast_tensor(node, flatten(node, scale), x.type);
  const Shape trailing = part(x.shape, x.rank() - trailing_axes);
  node.facts.require(flat.shape[0] - 1, {"its scale is empty"});
  node.facts.require(-sym::mod(sym::product(trailing), flat.shape[0]),
                     {"its scale has {} elements for {}", {flat.shape[0], sym::product(trailing)}});
  return node.builder.compute(x.shape, [&](const Indices& i) {
    const Expr place = tensor::linear_index(part(i, x.rank() - trailing_axes),
                                            tensor::row_major_strides(trailing));
    return x.at(i) * flat.at({sym::mod(place, flat.shape[0])});
  });
}

void gated_rms_norm(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor scale = node.float_input(1);
  const std::string_view name = node.text("activation", "silu");
  if (name != "silu" && name != "swish" && name != "sigmoid")
    invalid("its activation '{}' is unknown", name);
  const Tensor normal = scaled(node, normalize_runs(node, x, sym::product(scale.shape)), scale, 1);
  node.produce(
      map(node, {normal, shaped_input(node, 2, x.shape, "its gate")}, [&](const Scalars& v) {
        return v[0] * (name == "sigmoid" ? sigmoid(v[1]) : swish(v[1], 1));
      }));
}

void branchwise_rms_norm(Node& node) {
  const Tensor x = node.float_input(0);
  const int64_t branches = node.integer("num_branches", 0);
  require_least_rank(x, branches > 0 ? 1 : 2, "its input");
  const Tensor normal =
      normalize_runs(node, x, sym::floor_div(x.shape.back(), std::max<int64_t>(branches, 1)));
  node.produce(node.has_input(1) ? scaled(node, normal, node.float_input(1), branches > 0 ? 1 : 2)
                                 : normal);
}

void gated_add(Node& node) {
  if (node.has_input(3)) unsupported("its gate_weight is not supported");
  const Tensor x = node.float_input(0);
  node.produce(map(node, {x, node.input_like(1, x), node.input_like(2, x)},
                   [](const Scalars& v) { return v[0] + v[1] * v[2]; }));
}

void scaled_silu(Node& node) {
  const Tensor x = node.float_input(0);
  Scalar scale = tensor::constant(x.type, node.real("alpha", 1));
  if (node.has_input(1)) scale = cast(x.type, only_element(node, node.float_input(1), "its scale"));
  node.produce(map(node, x, [&](const Scalar& value) { return swish(value * scale, 1); }));
}

void linear_attention_gate(Node& node) {
  const Tensor a = node.float_input(0);
  node.produce(map(node, {a, node.input_like(1, a), node.input_like(2, a)},
                   [](const Scalars& v) { return v[2] * softplus(v[0] + v[1]); }));
  if (node.has_input(3)) node.produce(map(node, node.input_like(3, a), sigmoid));
}

}  // namespace

Operators gate_operators() {
  return {{"com.microsoft.BranchwiseRMSNorm", branchwise_rms_norm},
          {"com.microsoft.GatedAdd", gated_add},
          {"com.microsoft.GatedRMSNorm", gated_rms_norm},
          {"com.microsoft.LinearAttentionGate", linear_attention_gate},
          {"com.microsoft.ScaledSiLU", scaled_silu}};
}

}  // namespace anyshape::onnx
