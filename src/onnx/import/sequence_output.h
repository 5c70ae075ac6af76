#pragma once

#include "onnx/import/node.h"

namespace anyshape::onnx {

/// See `module::shapes_suffix`.
struct SequenceOutput {
  Tensor elements;  ///< Those of all its tensors, one after another.
  Tensor shapes;    ///< The rank and then the extents of each tensor; or −1 for an empty optional.
};

/// `type` is that of the elements if there are none.
SequenceOutput flatten_sequence(Builder& builder, const Operand& sequence, DType type);

}  // namespace anyshape::onnx
