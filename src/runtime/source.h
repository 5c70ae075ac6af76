#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"
#include "module/module.h"

namespace anyshape::runtime {

/// An ONNX model or a module, as a caller names it.
struct Source {
  Bytes bytes;
  /// Gives the whole of an external data file. Empty for a model that came from memory.
  std::function<Bytes(const std::string& location)> open_external;
};

/// External data is looked for in the file's folder, and each file is mapped once.
Source open_source(const std::string& path);

/// The ONNX model that a module holds.
Source source_of(const module::Graph& graph);

}  // namespace anyshape::runtime
