#pragma once

#include "onnx/proto/proto.h"

namespace anyshape::onnx {

/// Renames each value and dimension whose name is not UTF-8 or holds a zero byte, as
/// base/printable.h spells it, with `_` appended while another has that name. Python, C and a
/// module's manifest can then all hold every name. Refuses an output that would pass for the second
/// half of a sequence.
void make_names_text(ModelProto& model);

}  // namespace anyshape::onnx
