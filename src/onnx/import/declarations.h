#pragma once

// What a model declares of its inputs and outputs, with the caller's options applied.

#include <map>
#include <string>
#include <vector>

#include "onnx/import/import.h"
#include "onnx/proto/proto.h"

namespace anyshape::onnx {

using Sizes = std::map<std::string, int64_t>;

/// The element type of a tensor, or of what a container holds. `role` is "input" or "output".
DType declared_type(const ValueInfoProto& info, std::string_view role);

/// The named dimensions whose sizes the options give, directly or through a constant. Throws an
/// `invalid_input` error if they do not suit the graph's inputs.
Sizes fixed_sizes(const GraphProto& graph, const ImportOptions& options);

std::vector<module::DeclaredDimension> with_sizes(std::vector<module::DeclaredDimension> shape,
                                                  const Sizes& sizes);

}  // namespace anyshape::onnx
