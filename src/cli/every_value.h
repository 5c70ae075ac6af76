#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"

namespace anyshape::cli {

/// A model whose outputs are the results of all its nodes, in the order in which they are computed.
struct EveryValue {
  Bytes model;
  std::vector<std::string> origins;  ///< Of each output, as "'y' of node '/Add' (Add)".
};
EveryValue with_every_value(const Bytes& model);

}  // namespace anyshape::cli
