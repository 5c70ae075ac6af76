#include "base/os/windows/system.h"

#include <array>

#include "base/error.h"
#include "base/printable.h"

namespace anyshape::os {

std::wstring wide(std::string_view text) {
  std::wstring result(text.size(), 0);
  const auto size = static_cast<int>(text.size());
  result.resize(
      MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text.data(), size, result.data(), size));
  if (result.empty() && !text.empty()) {
    fail(ErrorCode::invalid_input, "the string '{}' is not UTF-8", clipped(printable(text), 80));
  }
  return result;
}

std::string narrow(std::wstring_view text) {
  std::string result(3 * text.size(), 0);
  result.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                    result.data(), static_cast<int>(result.size()), nullptr,
                                    nullptr));
  return result;
}

std::wstring long_path(const std::string& path) {
  std::wstring given = wide(path);
  std::wstring full(GetFullPathNameW(given.c_str(), 0, nullptr, nullptr), 0);
  full.resize(
      GetFullPathNameW(given.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr));
  if (full.size() < MAX_PATH || full.starts_with(LR"(\\?\)")) return given;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string last_error_text() {
  const DWORD code = GetLastError();
  std::array<wchar_t, 512> text{};
  const DWORD size = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                    nullptr, code, 0, text.data(), text.size(), nullptr);
  const std::string message = narrow({text.data(), size});
  return fmt::format("{} (error {})", message.substr(0, message.find_last_not_of(".\r\n ") + 1),
                     code);
}

}  // namespace anyshape::os
