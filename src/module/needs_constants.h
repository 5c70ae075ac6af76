#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "module/signature.h"

namespace anyshape::module {

/// The `unsupported` error of a model whose structure, such as a rank, depends on the values of
/// `inputs`; or, if there are none, on the forms of its open inputs. It tells a caller enough to
/// compile when those arrive.
struct NeedsConstants : Error {
  NeedsConstants(const std::string& message, std::vector<std::string> names,
                 Signature declared = {})
      : Error(ErrorCode::unsupported, message),
        inputs(std::move(names)),
        signature(std::move(declared)) {}

  std::vector<std::string> inputs;
  Signature signature;  ///< As the model declares it.
};

}  // namespace anyshape::module
