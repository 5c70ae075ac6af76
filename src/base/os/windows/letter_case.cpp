#include "base/os/letter_case.h"

#include "base/os/windows/system.h"

namespace anyshape::os {

std::string change_case(std::string_view text, bool to_upper) {
  std::wstring letters = wide(text);
  const auto size = static_cast<int>(letters.size());
  LCMapStringEx(LOCALE_NAME_INVARIANT, to_upper ? LCMAP_UPPERCASE : LCMAP_LOWERCASE, letters.data(),
                size, letters.data(), size, nullptr, nullptr, 0);
  return narrow(letters);
}

}  // namespace anyshape::os
