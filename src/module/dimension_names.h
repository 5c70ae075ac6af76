#pragma once

#include <string_view>

namespace anyshape::module {

/// Whether dimensions with this name are one size. Exporters write the others for "unknown".
inline bool names_one_size(std::string_view name) {
  return !name.empty() && name != "?" && name != "*" && name != "-1" && name != "None";
}

}  // namespace anyshape::module
