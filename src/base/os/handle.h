#pragma once

namespace anyshape::os {

/// An open file.
#ifdef _WIN32
using Handle = void*;
inline constexpr Handle no_handle = nullptr;
#else
using Handle = int;
inline constexpr Handle no_handle = -1;
#endif

}  // namespace anyshape::os
