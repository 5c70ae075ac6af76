#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "onnx/facts.h"
#include "tensor/function.h"

namespace anyshape::onnx {

using sym::Expr;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using Indices = std::vector<Expr>;

/// A value of the function under construction.
struct Tensor {
  tensor::Value value = -1;
  DType type = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Scalar at(Indices indices) const { return tensor::load(value, type, std::move(indices)); }
};

/// Builds a function and evaluates what it can on the way, so that an operator is written once for
/// real tensors, constants and shapes. A small result whose operands are constants becomes a
/// constant; one that also depends on sizes becomes an array of symbolic elements.
class Builder {
 public:
  explicit Builder(Facts& facts) : facts_(facts) {}
  Facts& facts() { return facts_; }

  Tensor input(std::string name, DType type, Shape shape);
  Tensor constant(const Array& array);
  /// From row-major elements that load nothing. `shape` is static.
  Tensor from_elements(DType type, Shape shape, std::vector<Scalar> elements);
  Tensor compute(Shape shape, const std::function<Scalar(const Indices&)>& element);
  Tensor reduce(Shape shape, Reducer reducer, Shape reduction,
                const std::function<Scalar(const Indices& outer, const Indices& inner)>& element);
  Tensor view(const Tensor& operand, Shape shape,
              const std::function<Indices(const Indices&)>& map);
  Tensor reshape(const Tensor& operand, Shape shape);
  /// The operands' other extents must have been required to be equal to the first's.
  Tensor concat(const std::vector<Tensor>& operands, int axis);
  /// `operand` under another spelling of its extents, which have been required to be equal.
  Tensor conform(const Tensor& operand, const Shape& shape);
  /// An index that comes from data, checked at run time in the name of the current node.
  Scalar checked_index(const Scalar& index, const Expr& extent);

  /// With its shape simplified by what has been learned since it was made.
  Tensor get(tensor::Value value);
  /// The row-major elements, if they are known without running and are not very many.
  std::optional<std::vector<Scalar>> elements(const Tensor& tensor);
  /// The inputs whose contents `tensor` depends on.
  std::vector<std::string> inputs_behind(const Tensor& tensor) const;

  /// The function, with only the inputs and the operations that `outputs` need.
  tensor::Function finish(std::vector<tensor::Output> outputs);

 private:
  struct Notes {
    std::optional<std::vector<Scalar>> elements;
    int learned = 0;  ///< `Facts::learned` when it was last simplified.
  };

  Tensor add(tensor::Op op);
  Tensor append(tensor::Op op, std::optional<std::vector<Scalar>> elements = {});
  bool is_known(tensor::Value value) const;
  Scalar element(tensor::Value value, const Indices& indices) const;
  std::optional<std::vector<Scalar>> fold_elements(const tensor::Op& op, int64_t count);
  Scalar fold_body(const Scalar& body, const sym::Substitution& position);
  bool is_constant_expression(const tensor::Op& op) const;

  Facts& facts_;
  /// Holds every value, dead or folded, until `finish`.
  tensor::Function function_;
  std::vector<Notes> notes_;
};

}  // namespace anyshape::onnx
