#pragma once

#include "onnx/proto/proto.h"

namespace anyshape::onnx {

/// Refuses a model whose opset is not supported, or lists all its operators that are not. Runs
/// after `order_nodes`, so that dead nodes do not count.
void check_coverage(const ModelProto& model);

}  // namespace anyshape::onnx
