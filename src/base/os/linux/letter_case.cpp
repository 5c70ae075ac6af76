#include "base/os/letter_case.h"

#include <locale>

#include "base/error.h"
#include "base/printable.h"

namespace anyshape::os {

std::string change_case(std::string_view text, bool to_upper) {
  static const std::locale unicode("C.UTF-8");
  static const auto& letters = std::use_facet<std::ctype<wchar_t>>(unicode);
  static const auto& utf8 = std::use_facet<std::codecvt<wchar_t, char, std::mbstate_t>>(unicode);

  std::wstring wide(text.size(), 0);
  std::mbstate_t state{};
  const char* read = nullptr;
  wchar_t* end = nullptr;
  if (utf8.in(state, text.begin(), text.end(), read, wide.data(), wide.data() + wide.size(), end) !=
          std::codecvt_base::ok ||
      std::mbsinit(&state) == 0) {
    fail(ErrorCode::invalid_input, "the string '{}' is not UTF-8", clipped(printable(text), 80));
  }
  to_upper ? letters.toupper(wide.data(), end) : letters.tolower(wide.data(), end);

  std::string result(4 * (end - wide.data()), 0);
  const wchar_t* converted = nullptr;
  char* written = nullptr;
  utf8.out(state, wide.data(), end, converted, result.data(), result.data() + result.size(),
           written);
  result.resize(written - result.data());
  return result;
}

}  // namespace anyshape::os
