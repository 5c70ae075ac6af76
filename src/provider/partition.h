#pragma once

#include <string>
#include <vector>

#include "provider/part.h"

namespace anyshape::provider {

struct Partition {
  std::vector<Part> parts;
  /// Why each of the other nodes is left to ONNX Runtime, each reason once.
  std::vector<std::string> reasons;
};

/// The fewest parts that hold all the nodes that Anyshape imports, such that no path leaves a part
/// and comes back to it.
Partition partition(const ort::Graph* graph);

}  // namespace anyshape::provider
