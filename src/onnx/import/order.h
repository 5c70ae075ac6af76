#pragma once

#include "onnx/proto/proto.h"

namespace anyshape::onnx {

/// Drops the nodes that no output needs and puts each of the rest after those that it reads, in
/// subgraphs too. Nodes that are already in order stay so. Throws an `invalid_model` error for a
/// cycle, and for a name that is defined twice or never.
void order_nodes(GraphProto& graph);

}  // namespace anyshape::onnx
