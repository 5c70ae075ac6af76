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
  /// Whether one of its files has been written into since it was opened. Empty if it has none.
  std::function<bool()> is_overwritten;
};

/// External data is looked for as os::find_beside does, and each file is mapped once.
Source open_source(const std::string& path);

/// The ONNX model that a module holds.
Source source_of(const module::Graph& graph);

}  // namespace anyshape::runtime
