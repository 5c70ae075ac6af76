// Operators that were experimental until opset 10. Old converters wrote them, and ONNX Runtime
// still runs them.

#include "onnx/operators/common.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/registry.h"

namespace anyshape::onnx {
namespace {

void scale(Node& node) {
  const float factor = node.real("scale", 1);
  node.produce(
      map(node, node.float_input(0), [&](const Scalar& x) { return x * number(x, factor); }));
}

void image_scaler(Node& node) {
  const Tensor x = node.float_input(0);
  require_rank(x, 4, "its input");
  const float factor = node.real("scale", 1);
  const Tensor bias = list_tensor(node, node.reals("bias"));
  if (bias.shape[0] == 0) return scale(node);
  node.facts.require_equal(bias.shape[0], x.shape[1], {"it has {} biases for {} channels"});
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    return x.at(i) * tensor::constant(x.type, factor) + cast(x.type, bias.at({i[1]}));
  }));
}

/// Its border is left, top, right, bottom. A `scale` is a height and a width.
void crop(Node& node) {
  Tensor x = node.input(0);
  require_rank(x, 4, "its input");
  const std::vector<int64_t> border = node.integers("border");
  const std::vector<int64_t> sizes = node.integers("scale");
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2)) {
    invalid("its border must have 4 entries, and its scale 2");
  }
  for (const int axis : {2, 3}) {
    const Expr start = border[3 - axis];
    const Expr length = sizes.empty() ? x.shape[axis] - start - border[5 - axis] : sizes[axis - 2];
    const Reason reason{"it cannot take {} cells from {} on, of {}",
                        {length, start, x.shape[axis]}};
    node.facts.require(sym::min(start, x.shape[axis] - start - length), reason);
    x = narrow(node, x, axis, start, node.builder.require_extent(length, reason));
  }
  node.produce(x);
}

void dynamic_slice(Node& node) { node.produce(node.apply("Slice", all_inputs(node), 10)); }

}  // namespace

Operators experimental_operators() {
  return {
      {"Affine", [](Node& node) { produce_named(node, "Affine"); }},
      {"Crop", crop},
      {"DynamicSlice", dynamic_slice},
      {"ImageScaler", image_scaler},
      {"ParametricSoftplus", [](Node& node) { produce_named(node, "ParametricSoftplus"); }},
      {"Scale", scale},
      {"ScaledTanh", [](Node& node) { produce_named(node, "ScaledTanh"); }},
  };
}

}  // namespace anyshape::onnx
