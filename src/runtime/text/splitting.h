#pragma once

// The ways to cut UTF-8 text into pieces. The pieces point into the text.

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/text/regex.h"

namespace anyshape::runtime {

using Pieces = std::vector<std::string_view>;

/// An empty `delimiter` stands for runs of white space, and drops those at the ends. An empty text
/// has no pieces.
Pieces split(std::string_view text, std::string_view delimiter, int64_t most_splits);

// These leave out pieces of fewer than `least` characters.

Pieces find_all(std::string_view text, const Regex& token, int64_t least);
Pieces separate(std::string_view text, const Regex& separator, int64_t least);

}  // namespace anyshape::runtime
