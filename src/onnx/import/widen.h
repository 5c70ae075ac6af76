#pragma once

#include <vector>

#include "onnx/import/node.h"

namespace anyshape::onnx {

/// Runs the function of a node's operator, and gives its results.
///
/// An operator that computes never sees a narrow type: such inputs are widened first, and its
/// results are rounded back once. The next such operator takes a 16-bit float from before that
/// rounding. An operator that only moves or converts data gets its inputs as they are. The
/// attention operators get their KV caches as they are, too.
std::vector<Operand> run_operator(const NodeProto& proto, Scope& scope);

}  // namespace anyshape::onnx
