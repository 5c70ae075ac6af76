#pragma once

// At a port a string is a pointer to UTF-8 that ends in a NUL. A NUL within it is spelt C0 80.

#include <string>
#include <string_view>

#include "base/string_table.h"
#include "runtime/exec/inputs.h"

namespace anyshape::runtime {

std::string escape_nuls(std::string_view text);
std::string unescape_nuls(std::string_view text);

/// The row-major handles of an input's strings.
std::vector<int64_t> intern_all(const Input& input, StringTable& table);
/// The strings of an array of handles. The result owns their text.
Array strings_of(const Array& handles, const StringTable& table);

}  // namespace anyshape::runtime
