#pragma once

// What the calls to Windows share.

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <string>
#include <string_view>

namespace anyshape::os {

/// From UTF-8. Throws an `invalid_input` error for anything else.
std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);
/// A path in the form that may be longer than 260 characters.
std::wstring long_path(const std::string& path);

/// The message for this thread's last error.
std::string last_error_text();

inline HANDLE or_null(HANDLE opened) { return opened == INVALID_HANDLE_VALUE ? nullptr : opened; }

/// File times count 100 ns from 1601.
inline constexpr int64_t ticks_before_1970 = 116'444'736'000'000'000;
inline int64_t nanoseconds(FILETIME time) {
  return ((int64_t{time.dwHighDateTime} << 32U | time.dwLowDateTime) - ticks_before_1970) * 100;
}

inline OVERLAPPED at_offset(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return place;
}

}  // namespace anyshape::os
