#pragma once

#include <string>
#include <string_view>

namespace anyshape {

inline std::string repeated(std::string_view text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

}  // namespace anyshape
