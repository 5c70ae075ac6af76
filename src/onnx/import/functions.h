#pragma once

#include "onnx/proto/proto.h"

namespace anyshape::onnx {

/// Replaces each call of one of the model's own functions by that function's nodes, in subgraphs
/// too. Their names start with the call's. Runs before `order_nodes`. Refuses functions that call
/// themselves, and those that would grow past onnx/limits.h.
void inline_functions(ModelProto& model);

}  // namespace anyshape::onnx
