#pragma once

#include <string>
#include <string_view>

namespace anyshape {

/// `to_text` of each of `items`, with commas between.
template <typename Items, typename ToText>
std::string join(const Items& items, const ToText& to_text) {
  std::string text;
  std::string_view separator;
  for (const auto& item : items) {
    text += separator;
    text += to_text(item);
    separator = ", ";
  }
  return text;
}

template <typename Items>
std::string join(const Items& items) {
  return join(items, [](std::string_view item) { return item; });
}

/// As "[2, 3]".
template <typename Sizes>
std::string sizes_text(const Sizes& sizes) {
  return "[" + join(sizes, [](auto size) { return std::to_string(size); }) + "]";
}

}  // namespace anyshape
