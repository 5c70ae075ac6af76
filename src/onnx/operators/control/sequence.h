#pragma once

// What the operators on sequences share with those that have subgraphs.

#include <limits>

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// Thrown to the Loop that `continues` a sequence, whose body then turns out to read it.
struct ReadsGrowingSequence {
  const void* continues = nullptr;
};

/// The tensor that a subgraph must have given.
Tensor as_tensor(Node& node, const Operand& operand);
/// Joins `operands` along a new axis.
Tensor stack(Node& node, std::vector<Tensor> operands, int64_t axis);

/// Any sequence, in the form whose length may be left to the run.
OpenSequence as_open(Node& node, const Operand& sequence);
Stretch stretch_of(Node& node, const Tensor& element);
Stretch as_ragged(Node& node, const Stretch& stretch);
/// Its elements, and its extents if it is ragged.
std::vector<Tensor> tensors_of(Node& node, const Stretch& stretch);
/// Merges `stretches`, of which there is at least one. The result is ragged unless all elements
/// have one shape, in which no symbol is numbered `newest` or above.
Stretch merge(Node& node, const std::vector<Stretch>& stretches,
              int newest = std::numeric_limits<int>::max());
Expr length_of(Node& node, const Stretch& stretch);
int element_rank(Node& node, const Stretch& stretch);
Tensor element_at(Node& node, const Stretch& stretch, const Expr& position);
/// Joins the elements along `axis`, which is a new one if `is_new`.
Tensor join_elements(Node& node, const Stretch& stretch, int axis, bool is_new);

}  // namespace anyshape::onnx
