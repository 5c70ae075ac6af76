#pragma once

#include <string>
#include <string_view>

namespace anyshape::os {

/// UTF-8 `text` with each letter in upper or in lower case, whatever the process's locale. Throws
/// an `invalid_input` error if it is not UTF-8.
std::string change_case(std::string_view text, bool to_upper);

}  // namespace anyshape::os
