// Sequences whose length only the run knows, held as tensors.

#include <algorithm>

#include "onnx/control/control_flow.h"
#include "onnx/operators/control/sequence.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {

Stretch as_ragged(Node& node, const Stretch& stretch) {
  if (stretch.is_ragged()) return stretch;
  const Tensor elements = node.builder.get(stretch.elements);
  Scalars extents;
  for (const Expr& extent : part(elements.shape, 1)) extents.push_back(tensor::index_value(extent));
  return {node.builder.reshape(elements, {sym::product(elements.shape)}).value,
          node.builder
              .compute({elements.shape[0], std::ssize(extents)},
                       [&](const Indices& i) { return tensor::choose(i[1], extents); })
              .value};
}

Tensor as_tensor(Node& node, const Operand& operand) {
  const auto* value = std::get_if<tensor::Value>(&operand);
  if (value == nullptr) invalid("its body gives something else where a tensor is needed");
  return node.builder.get(*value);
}

Tensor stack(Node& node, std::vector<Tensor> operands, int64_t axis) {
  for (Tensor& operand : operands) {
    operand = insert_axes(node, operand, {normalize_axis(axis, operand.rank() + 1)});
  }
  return concatenate(node, operands, axis);
}

OpenSequence as_open(Node& node, const Operand& sequence) {
  if (const auto* open = std::get_if<OpenSequence>(&sequence)) return *open;
  const auto* list = std::get_if<Sequence>(&sequence);
  if (list == nullptr) invalid("it is given something else where a sequence is needed");
  OpenSequence result;
  for (const tensor::Value element : *list) {
    result.stretches.push_back(stretch_of(node, node.builder.get(element)));
  }
  return result;
}

Stretch stretch_of(Node& node, const Tensor& element) {
  return {insert_axes(node, element, {0}).value};
}

Tensors tensors_of(Node& node, const Stretch& stretch) {
  Tensors tensors{node.builder.get(stretch.elements)};
  if (stretch.is_ragged()) tensors.push_back(node.builder.get(stretch.extents));
  return tensors;
}

Stretch merge(Node& node, const std::vector<Stretch>& stretches, int newest) {
  const Shape first = part(node.builder.get(stretches[0].elements).shape, 1);
  bool is_even = std::all_of(first.begin(), first.end(),
                             [&](const Expr& extent) { return Facts::predates(extent, newest); });
  for (const Stretch& stretch : stretches) {
    if (element_rank(node, stretch) != element_rank(node, stretches[0])) {
      unsupported("a sequence whose length the run decides must hold tensors of one rank");
    }
    is_even = is_even && !stretch.is_ragged() &&
              part(node.builder.get(stretch.elements).shape, 1) == first;
  }
  Tensors elements;
  Tensors extents;
  for (Stretch stretch : stretches) {
    if (!is_even) {
      stretch = as_ragged(node, stretch);
      extents.push_back(node.builder.get(stretch.extents));
    }
    elements.push_back(node.builder.get(stretch.elements));
  }
  return {concatenate(node, elements, 0).value, is_even ? -1 : concatenate(node, extents, 0).value};
}

Expr length_of(Node& node, const Stretch& stretch) {
  return node.builder.get(stretch.is_ragged() ? stretch.extents : stretch.elements).shape[0];
}

int element_rank(Node& node, const Stretch& stretch) {
  if (!stretch.is_ragged()) return node.builder.get(stretch.elements).rank() - 1;
  return static_cast<int>(node.builder.get(stretch.extents).shape[1].offset());
}

Tensor element_at(Node& node, const Stretch& stretch, const Expr& position) {
  Builder& builder = node.builder;
  const Tensor elements = builder.get(stretch.elements);
  if (!stretch.is_ragged()) return take(node, elements, 0, position);
  const Tensor extents = builder.get(stretch.extents);
  const Tensor before =
      builder.reduce({}, Reducer::sum, {position}, [&](const Indices&, const Indices& r) {
        Scalar count = tensor::index_value(1);
        for (int axis = 0; axis < element_rank(node, stretch); ++axis) {
          count = count * extents.at({r[0], axis});
        }
        return count;
      });
  const Expr start = builder.read_sizes(before, any_size)[0];
  const Shape shape = builder.read_sizes(take(node, extents, 0, position), any_size);
  return builder.reshape(narrow(node, elements, 0, start, sym::product(shape)), shape);
}

Tensor join_elements(Node& node, const Stretch& stretch, int axis, bool is_new) {
  if (stretch.is_ragged()) {
    const Tensors joined = repeat(
        node.builder, length_of(node, stretch), {}, [&](const Expr& iteration, const Tensors&) {
          const Tensor element = element_at(node, stretch, iteration);
          return is_new ? Iteration{.stacked = {element}}
                        : Iteration{.joined = {move_axis(node, element, axis, 0)}};
        });
    return move_axis(node, joined[0], 0, axis);
  }
  Tensor stacked = move_axis(node, node.builder.get(stretch.elements), 0, axis);
  if (is_new) return stacked;
  const Shape& shape = stacked.shape;
  return node.builder.reshape(
      stacked,
      join(join(part(shape, 0, axis), {shape[axis] * shape[axis + 1]}), part(shape, axis + 2)));
}

}  // namespace anyshape::onnx
