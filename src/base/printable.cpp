#include "base/printable.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>

namespace anyshape {
namespace {

bool continues_character(char byte) { return (static_cast<uint8_t>(byte) & 0xc0U) == 0x80; }

struct Character {
  char32_t code = 0;
  size_t size = 1;
};

// The first of `bytes`. A byte that starts no valid character counts as a NUL.
Character decode(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t size = std::countl_one(lead);
  if (size == 0) return {lead};
  if (size == 1 || size > 4 || size > bytes.size()) return {};
  char32_t code = lead & (0x7fU >> size);
  for (const char byte : bytes.substr(1, size - 1)) {
    if (!continues_character(byte)) return {};
    code = code << 6U | (static_cast<uint8_t>(byte) & 0x3fU);
  }
  constexpr std::array<char32_t, 5> least_of_size{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < least_of_size[size] || code > 0x10ffff || is_surrogate) return {};
  return {code, size};
}

bool is_control(char32_t code) {
  const bool breaks_or_reorders =
      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || breaks_or_reorders;
}

template <typename Predicate>
std::string spell(std::string_view bytes, const Predicate& must_spell) {
  std::string text;
  while (!bytes.empty()) {
    const auto [code, size] = decode(bytes);
    const std::string_view character = bytes.substr(0, size);
    bytes.remove_prefix(size);
    if (!must_spell(code, character)) {
      text += character;
    } else if (code == '\n') {
      text += "\\n";
    } else {
      for (const uint8_t byte : character) text += fmt::format("\\x{:02x}", byte);
    }
  }
  return text;
}

}  // namespace

std::string as_utf8(std::string_view bytes) {
  return spell(bytes, [](char32_t code, std::string_view /*character*/) { return code == 0; });
}

std::string printable(std::string_view bytes, std::string_view kept) {
  return spell(bytes, [&](char32_t code, std::string_view character) {
    return is_control(code) && kept.find(character) == kept.npos;
  });
}

std::string_view clipped(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return text;
  while (most_bytes > 0 && continues_character(text[most_bytes])) --most_bytes;
  return text.substr(0, most_bytes);
}

}  // namespace anyshape
