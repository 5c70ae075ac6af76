// Linear quantisation to and from integers of 8, 16 and 32 bits.

#include "onnx/operators/common.h"

namespace anyshape::onnx {
namespace {

/// Finds the scale or zero point of an element: one for all, one along an axis, or one a block.
class Granularity {
 public:
  Granularity(Node& node, Tensor x)
      : node_(node),
        x_(std::move(x)),
        axis_(node.integer("axis", 1)),
        block_(node.integer("block_size", 0)) {}

  Scalar at(const Tensor& parameter, const Indices& i) const {
    if (block_ <= 0 && sym::product(parameter.shape) == 1) {
      return only_element(node_, parameter, "its scale");
    }
    const int axis = normalize_axis(axis_, x_.rank());
    const Shape shape = block_ > 0 ? with(x_.shape, axis, sym::ceil_div(x_.shape[axis], block_))
                                   : Shape{x_.shape[axis]};
    require_rank(parameter, static_cast<int>(shape.size()), "its scale and zero point");
    for (size_t k = 0; k < shape.size(); ++k) {
      node_.facts.require_equal(parameter.shape[k], shape[k],
                                {"its scale or zero point has a size of {}, but needs {}"});
    }
    return parameter.at(block_ > 0 ? with(i, axis, sym::floor_div(i[axis], block_))
                                   : Indices{i[axis]});
  }

 private:
  Node& node_;
  Tensor x_;
  int64_t axis_;
  int64_t block_;
};

/// The cast saturates. Ties go to even before the zero point is added.
Scalar quantize(const Scalar& x, const Scalar& scale, const Scalar& zero_point) {
  const Scalar steps = unary(ScalarOp::round, tensor::cast(scale->type, x) / scale);
  return tensor::cast(zero_point->type, steps + tensor::cast(scale->type, zero_point));
}

void quantize_linear(Node& node) {
  node.ignore("saturate");  // It concerns 8-bit floats only.
  const Tensor x = node.input(0);
  const Tensor scale = node.float_input(1);
  if (node.type("precision", scale.type) != scale.type) {
    unsupported("a precision other than its scale's is not supported");
  }
  const DType declared = node.type("output_dtype", DType::u8);
  const DType type = node.has_input(2) ? node.input(2).type : declared;
  if (type == DType::boolean || size_of(type) > 2) invalid("it cannot give {}", onnx_name(type));
  const Granularity granularity(node, x);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar zero_point =
        node.has_input(2) ? granularity.at(node.input(2), i) : tensor::constant(type, 0);
    return quantize(x.at(i), granularity.at(scale, i), zero_point);
  }));
}

void dequantize_linear(Node& node) {
  const Tensor x = node.input(0);
  if (is_float(x.type) || size_of(x.type) > 4) invalid("it cannot take {}", onnx_name(x.type));
  const Tensor scale = node.float_input(1);
  const DType type = node.type("output_dtype", scale.type);
  const Granularity granularity(node, x);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    Scalar steps = tensor::cast(DType::i32, x.at(i));
    if (node.has_input(2)) {
      steps = steps - tensor::cast(DType::i32, granularity.at(node.input_like(2, x), i));
    }
    return tensor::cast(type, steps) * tensor::cast(type, granularity.at(scale, i));
  }));
}

void dynamic_quantize_linear(Node& node) {
  const Tensor x = node.float_input(0);
  const auto extreme = [&](Reducer reducer) {
    const Tensor found = reduce_axes(node, x.shape, axis_range(0, x.rank()), false, reducer,
                                     [&](const Indices& i) { return x.at(i); });
    return tensor::combine(reducer, found.at({}), tensor::constant(x.type, 0));
  };
  const Scalar least = extreme(Reducer::min);
  const Scalar most = extreme(Reducer::max);
  const Tensor scale = node.builder.compute({}, [&](const Indices&) {
    return select(equal(most, least), number(most, 1), (most - least) / number(most, 255));
  });
  const Tensor zero_point = node.builder.compute({}, [&](const Indices&) {
    return quantize(unary(ScalarOp::neg, least), scale.at({}), tensor::constant(DType::u8, 0));
  });
  node.produce(map(node, x, [&](const Scalar& value) {
    return quantize(value, scale.at({}), zero_point.at({}));
  }));
  node.produce(scale);
  node.produce(zero_point);
}

}  // namespace

Operators quantize_operators() {
  return {
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace anyshape::onnx
