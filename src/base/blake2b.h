#pragma once

#include <array>
#include <string_view>

namespace anyshape {

using Blake2b = std::array<char, 32>;

/// BLAKE2b of RFC 7693, with no key and 256 bits of output.
Blake2b blake2b(std::string_view message);

}  // namespace anyshape
