#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace anyshape::module {

/// A dimension as the model's file declares it: a size, a name, or neither.
struct DeclaredDimension {
  int64_t size = -1;
  std::string name;
};

struct DeclaredTensor {
  std::string name;
  DType type = DType::f32;
  std::vector<DeclaredDimension> shape;
};

/// What a model says of itself. Inputs and outputs are in the order of every Plan's.
struct Signature {
  std::vector<DeclaredTensor> inputs;
  std::vector<DeclaredTensor> outputs;
  std::string producer_name;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::map<std::string, std::string> metadata;
};

}  // namespace anyshape::module
