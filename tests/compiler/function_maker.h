#pragma once

// Makes up Tensor IR functions of the kinds that the importer gives.

#include <functional>

#include "support/random.h"
#include "tensor/function.h"

namespace anyshape::testing {

/// A function in the making. Its values stay moderate and finite, so that rounding does not grow.
struct FunctionMaker {
  using Indices = std::vector<sym::Expr>;

  Random& random;
  tensor::Function function;
  /// What earlier steps gave, for later ones to use again.
  std::vector<tensor::Value> results;
  std::vector<sym::Expr> symbols;

  tensor::Shape shape(tensor::Value value) const { return function[value].shape; }
  int rank(tensor::Value value) const { return function[value].rank(); }
  tensor::Scalar at(tensor::Value value, Indices indices) const {
    return tensor::load(function, value, std::move(indices));
  }

  /// A size that only `input` may be the first to use.
  sym::Expr new_symbol(int64_t least = 0);
  /// A number or a symbol, for `input`.
  sym::Expr any_extent();
  void require(const sym::Expr& condition);

  tensor::Value input(tensor::Shape extents, DType type = DType::f32);
  tensor::Value constant(const tensor::Shape& extents);
  /// Floats of this shape: an earlier result, a constant, an input, or a formula of the indices.
  tensor::Value operand(const tensor::Shape& extents);
  tensor::Value map(const tensor::Shape& extents,
                    const std::function<tensor::Scalar(const Indices&)>& body);
  tensor::Value reduce(const tensor::Shape& extents, tensor::Reducer reducer,
                       const tensor::Shape& reduction,
                       const std::function<tensor::Scalar(const Indices&, const Indices&)>& body);
  tensor::Value transpose(tensor::Value value, const std::vector<int>& order);
  tensor::Value reshape(tensor::Value value, tensor::Shape extents);
};

tensor::Scalar number(double value);

/// Adds a few operations on a float tensor and gives their result; or the tensor, if they do not
/// fit.
using Step = tensor::Value (*)(FunctionMaker&, tensor::Value);

/// Arithmetic, broadcasts, views, reshapes, concats, pads, gathers and reductions.
tensor::Value any_simple_step(FunctionMaker& maker, tensor::Value x);
tensor::Value elementwise_step(FunctionMaker& maker, tensor::Value x);
tensor::Value softmax_along(FunctionMaker& maker, tensor::Value x, int axis);

tensor::Value matmul_step(FunctionMaker& maker, tensor::Value x);
tensor::Value convolution_step(FunctionMaker& maker, tensor::Value x);
tensor::Value winograd_step(FunctionMaker& maker, tensor::Value x);
tensor::Value pooling_step(FunctionMaker& maker, tensor::Value x);
tensor::Value attention_step(FunctionMaker& maker, tensor::Value x);

enum class Theme { movement, products, images, winograd, attention };

tensor::Function random_function(Theme theme, Random& random);

}  // namespace anyshape::testing
