#pragma once

#include <string>
#include <vector>

#include "module/module.h"
#include "provider/ort.h"

namespace anyshape::provider {

/// Some nodes of a graph, in topological order, which run as one model.
struct Part {
  std::vector<const ort::Node*> nodes;
  std::vector<const ort::ValueInfo*> inputs;  ///< Without the constants.
  std::vector<const ort::ValueInfo*> outputs;
};

/// The inputs that `node` has, and what its subgraphs read from outside.
std::vector<const ort::ValueInfo*> operands_of(const ort::Node* node);

/// Its name in the model that `as_model` makes. No two nodes of a graph have the same.
std::string label_of(const ort::Node* node);

/// Null unless `value` is known to be a tensor.
const ort::TensorInfo* tensor_type_of(const ort::ValueInfo* value);

/// An ONNX model, whose weights point into `graph`. Dimensions keep their names. Throws an
/// `unsupported` error that names the node, for what cannot be read through ONNX Runtime's API.
module::Graph as_model(const ort::Graph* graph, const Part& part);

}  // namespace anyshape::provider
