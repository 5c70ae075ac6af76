#include "onnx/import/sequence_output.h"

namespace anyshape::onnx {
namespace {

Tensor flat(Builder& builder, const Tensor& operand) {
  return builder.reshape(operand, {sym::product(operand.shape)});
}

/// A row for each of `count` tensors of `shape`.
Tensor equal_rows(Builder& builder, const Expr& count, const Shape& shape) {
  std::vector<Scalar> row{tensor::index_value(std::ssize(shape))};
  for (const Expr& extent : shape) row.push_back(tensor::index_value(extent));
  return builder.compute({count, std::ssize(row)},
                         [&](const Indices& i) { return tensor::choose(i[1], row); });
}

Tensor rows_of(Builder& builder, const Stretch& stretch) {
  if (!stretch.is_ragged()) {
    const Shape shape = builder.get(stretch.elements).shape;
    return equal_rows(builder, shape[0], {shape.begin() + 1, shape.end()});
  }
  const Tensor extents = builder.get(stretch.extents);
  Scalar rank = tensor::index_value(extents.shape[1]);
  const Tensor ranks = builder.compute({extents.shape[0], 1}, [&](const Indices&) { return rank; });
  return builder.concat({ranks, extents}, 1);
}

}  // namespace

SequenceOutput flatten_sequence(Builder& builder, const Operand& sequence, DType type) {
  std::vector<Tensor> elements;
  std::vector<Tensor> shapes;
  if (const auto* list = std::get_if<Sequence>(&sequence)) {
    for (const tensor::Value value : *list) {
      elements.push_back(builder.get(value));
      shapes.push_back(equal_rows(builder, 1, elements.back().shape));
    }
  } else if (const auto* open = std::get_if<OpenSequence>(&sequence)) {
    for (const Stretch& stretch : open->stretches) {
      elements.push_back(builder.get(stretch.elements));
      shapes.push_back(rows_of(builder, stretch));
    }
  } else {
    shapes.push_back(builder.from_elements(DType::i64, {1}, {tensor::index_value(-1)}));
  }
  const auto joined = [&](std::vector<Tensor> parts, DType otherwise) {
    for (Tensor& part : parts) {
      if (part.type != parts[0].type) invalid("a sequence holds tensors of two types");
      part = flat(builder, part);
    }
    return parts.empty() ? builder.from_elements(otherwise, {0}, {}) : builder.concat(parts, 0);
  };
  return {joined(std::move(elements), type), joined(std::move(shapes), DType::i64)};
}

}  // namespace anyshape::onnx
