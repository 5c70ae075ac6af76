#pragma once

#include <string_view>

namespace anyshape::module {

/// Whether all dimensions with this name have the same size. The excluded names are what exporters
/// write for "unknown".
inline bool names_one_size(std::string_view name) {
  return !name.empty() && name != "?" && name != "*" && name != "-1" && name != "None";
}

}  // namespace anyshape::module
