#pragma once

#include <vector>

#include "onnx/import/node.h"

namespace anyshape::onnx {

/// Runs the function of a node's operator, and gives its results.
///
/// An operator that computes never sees a narrow type: such inputs are widened first, and results
/// are rounded back once. The next such operator takes a 16-bit float from before that rounding.
/// One that only moves data, or that converts, gets its inputs as they are. So do the attention
/// operators their caches.
std::vector<Operand> run_operator(const NodeProto& proto, Scope& scope);

}  // namespace anyshape::onnx
