#pragma once

#include <string_view>

#include "base/error.h"

namespace anyshape {

/// For a catch-all at the edge of the API: the exception in hand, as an Error whose message is
/// printable text.
Error current_failure();

/// As "invalid_input".
std::string_view code_name(ErrorCode code);

}  // namespace anyshape
