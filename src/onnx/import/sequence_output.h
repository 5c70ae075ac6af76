#pragma once

#include <string_view>

#include "onnx/import/node.h"

namespace anyshape::onnx {

/// A model's output that is a sequence or an empty optional is returned as two flat tensors. The
/// second has the name of the first with this suffix.
inline constexpr std::string_view shapes_suffix = "#shapes";
/// A sequence of maps is returned as a matrix with a row of values for each. The keys have its name
/// with this suffix.
inline constexpr std::string_view keys_suffix = "#keys";

struct SequenceOutput {
  Tensor elements;  ///< Those of all its tensors, one after another.
  Tensor shapes;    ///< The rank and then the extents of each tensor; or −1 for an empty optional.
};

/// `type` is that of the elements if there are none.
SequenceOutput flatten_sequence(Builder& builder, const Operand& sequence, DType type);

}  // namespace anyshape::onnx
