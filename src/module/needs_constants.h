#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "module/signature.h"

namespace anyshape::module {

/// The `unsupported` error of a model whose structure, such as a rank, depends on the values of
/// `inputs`. It tells a caller enough to compile for each value when it arrives.
struct NeedsConstants : Error {
  NeedsConstants(const std::string& message, std::vector<std::string> names)
      : Error(ErrorCode::unsupported, message), inputs(std::move(names)) {}

  std::vector<std::string> inputs;
  Signature signature;  ///< As the model declares it.
};

}  // namespace anyshape::module
