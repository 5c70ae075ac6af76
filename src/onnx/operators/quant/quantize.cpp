// Linear quantisation to and from integers and narrow floats.

#include "onnx/operators/quant/quantize.h"

#include "base/narrow.h"
#include "onnx/operators/math/cast.h"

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
    if (sym::product(parameter.shape) == 1 && (block_ <= 0 || parameter.rank() != x_.rank())) {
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

Scalar as_float(const Scalar& value) { return tensor::cast(DType::f32, value); }

/// Floats of under 16 bits, and integers of up to `most_bytes`.
bool is_quantized_type(DType type, int most_bytes) {
  if (type == DType::boolean || type == DType::f8e8m0) return false;
  return size_of(type) <= (is_real(type) ? 1 : most_bytes);
}

void quantize_linear(Node& node) {
  const bool saturates = node.flag("saturate", true);
  const Tensor x = node.input(0);
  const Tensor scale = node.input(1);
  const DType precision = node.type("precision", scale.type);
  const DType declared = node.type("output_dtype", DType::u8);
  const DType type = node.has_input(2) ? node.input(2).type : declared;
  if (!is_quantized_type(type, 2)) invalid("it cannot give {}", onnx_name(type));
  // A scale that is an integer or an exponent names no precision.
  const DType divided = is_real(precision) && size_of(precision) > 1 ? precision : DType::f32;
  const auto rounded = [&](const Scalar& value) {
    return tensor::cast(wide_type(divided), tensor::cast(divided, value));
  };
  const Granularity granularity(node, x);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar zero_point =
        node.has_input(2) ? granularity.at(node.input(2), i) : tensor::constant(type, 0);
    const Scalar steps = rounded(rounded(x.at(i)) / rounded(granularity.at(scale, i)));
    if (saturates || !is_real(type)) return quantize_scaled(steps, zero_point);
    return tensor::cast(type, steps + tensor::cast(steps->type, zero_point));
  }));
}

void dequantize_linear(Node& node) {
  const Tensor x = node.input(0);
  if (!is_quantized_type(x.type, 4)) invalid("it cannot take {}", onnx_name(x.type));
  const Tensor scale = node.input(1);
  const DType type = node.type("output_dtype", scale.type);
  if (!is_real(type) || size_of(type) == 1) invalid("it cannot give {}", onnx_name(type));
  const Granularity granularity(node, x);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar zero_point =
        node.has_input(2) ? granularity.at(node.input_like(2, x), i) : tensor::constant(x.type, 0);
    return tensor::cast(type, centred(x.at(i), zero_point) * as_float(granularity.at(scale, i)));
  }));
}

void dynamic_quantize_linear(Node& node) {
  const auto [values, scale, zero_point] = quantize_dynamically(node, node.float_input(0));
  node.produce(values);
  node.produce(scale);
  node.produce(zero_point);
}

/// The least and the greatest element of each row of `x`, as a row of two.
Tensor ends_of_rows(Node& node, const Tensor& x) {
  const int last = x.rank() - 1;
  const auto end = [&](Reducer reducer) {
    return reduce_axes(node, x.shape, {last}, false, reducer,
                       [&](const Indices& i) { return x.at(i); });
  };
  const Tensor least = end(Reducer::min);
  const Tensor most = end(Reducer::max);
  return node.builder.compute(with(x.shape, last, 2), [&](const Indices& i) {
    const Indices row = part(i, 0, last);
    return tensor::choose(i[last], {least.at(row), most.at(row)});
  });
}

Tensor aligned(Node& node, const Tensor& parameter, int trailing) {
  if (sym::product(parameter.shape) == 1) return node.builder.reshape(parameter, {});
  if (parameter.rank() != 1) return parameter;
  return insert_axes(node, parameter, axis_range(1, 1 + trailing));
}

}  // namespace

Tensor zero_point_input(Node& node, int position, const Tensor& values, int trailing) {
  if (!node.has_input(position)) {
    return node.builder.from_elements(values.type, {}, {tensor::constant(values.type, 0)});
  }
  Tensor zero_point = aligned(node, node.input_like(position, values), trailing);
  require_broadcast_to(node.facts, zero_point.shape, values.shape);
  return zero_point;
}

Tensor scale_input(Node& node, int position, int trailing) {
  const Tensor scale = node.input(position);
  if (!is_real(scale.type)) invalid("its scales must be floats, not {}", onnx_name(scale.type));
  return aligned(node, cast_tensor(node, scale, DType::f32), trailing);
}

Quantized quantized_with(Node& node, const Tensor& values, int scale_position,
                         int zero_point_position, int trailing) {
  if (!is_quantized_type(values.type, 2)) invalid("it cannot take {}", onnx_name(values.type));
  const Tensor scale = scale_input(node, scale_position, trailing);
  require_broadcast_to(node.facts, scale.shape, values.shape);
  return {values, scale, zero_point_input(node, zero_point_position, values, trailing)};
}

Quantized quantized_input(Node& node, int position, int trailing) {
  return quantized_with(node, node.input(position), position + 1, position + 2, trailing);
}

QuantParams quant_params_input(Node& node, int position, DType otherwise) {
  const Scalar zero_point = node.has_input(position + 1)
                                ? only_element(node, node.input(position + 1), "its zero point")
                                : tensor::constant(otherwise, 0);
  if (!is_quantized_type(zero_point->type, 2)) {
    invalid("it cannot give {}", onnx_name(zero_point->type));
  }
  return {only_element(node, scale_input(node, position), "its result's scale"), zero_point};
}

Scalar centred(const Scalar& value, const Scalar& zero_point) {
  const DType type = is_real(value->type) || is_real(zero_point->type) ? DType::f32 : DType::i32;
  return as_float(tensor::cast(type, value) - tensor::cast(type, zero_point));
}

Scalar quantize_scaled(const Scalar& steps, const Scalar& zero_point) {
  const DType type = zero_point->type;
  const Scalar sum = (is_real(type) ? steps : unary(ScalarOp::round, steps)) +
                     tensor::cast(steps->type, zero_point);
  return is_narrow(type) ? saturating_cast(type, sum) : tensor::cast(type, sum);
}

Tensor dequantize(Node& node, const Quantized& x) {
  return map(node, {x.values, x.zero_point, x.scale},
             [](const Scalars& at) { return centred(at[0], at[1]) * at[2]; });
}

Tensor quantize(Node& node, const Tensor& x, const QuantParams& params) {
  return map(node, x, [&](const Scalar& value) {
    return quantize_scaled(value / params.scale, params.zero_point);
  });
}

Quantized quantize_dynamically(Node& node, const Tensor& x) {
  // Long rows are reduced first, in parallel, finding the minimum and maximum in one pass.
  constexpr int64_t long_row = 64;
  const int last = x.rank() - 1;
  const bool by_rows = last > 0 && x.shape[last].range().min >= long_row;
  const Tensor candidates = by_rows ? ends_of_rows(node, x) : x;
  const auto extreme = [&](Reducer reducer) {
    const Shape shape = by_rows ? part(x.shape, 0, last) : x.shape;
    const Shape end = by_rows ? Shape{reducer == Reducer::min ? 0 : 1} : Shape();
    const Tensor found =
        reduce_axes(node, shape, axis_range(0, static_cast<int>(shape.size())), false, reducer,
                    [&](const Indices& i) { return candidates.at(join(i, end)); });
    return tensor::combine(reducer, found.at({}), tensor::constant(x.type, 0));
  };
  const Scalar least = extreme(Reducer::min);
  const Scalar most = extreme(Reducer::max);
  const Tensor scale = node.builder.compute({}, [&](const Indices&) {
    return select(equal(most, least), number(most, 1), (most - least) / number(most, 255));
  });
  const Tensor zero_point = node.builder.compute({}, [&](const Indices&) {
    return quantize_scaled(unary(ScalarOp::neg, least) / scale.at({}),
                           tensor::constant(DType::u8, 0));
  });
  return {quantize(node, x, {scale.at({}), zero_point.at({})}), scale, zero_point};
}

Operators quantize_operators() {
  return {
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"QuantizeLinear", quantize_linear},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace anyshape::onnx
