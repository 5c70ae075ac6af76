#include "runtime/text/ports.h"

#include <cstring>
#include <unordered_map>

#include "base/error.h"

namespace anyshape::runtime {
namespace {

constexpr std::string_view nul("\0", 1);
constexpr std::string_view escaped_nul = "\xC0\x80";

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t found = 0; (found = text.find(from)) != text.npos;) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

}  // namespace

std::string escape_nuls(std::string_view text) { return replaced(text, nul, escaped_nul); }

std::string unescape_nuls(std::string_view text) { return replaced(text, escaped_nul, nul); }

std::vector<int64_t> intern_all(const Input& input, StringTable& table) {
  static_assert(sizeof(const char*) == sizeof(int64_t));
  std::vector<const char*> texts(byte_count(input.type, input.shape) / sizeof(const char*));
  copy_row_major(input, reinterpret_cast<std::byte*>(texts.data()));
  std::vector<int64_t> handles;
  handles.reserve(texts.size());
  for (const char* text : texts) {
    if (text == nullptr) {
      fail(ErrorCode::invalid_input, "string {} of input '{}' is NULL", handles.size(), input.name);
    }
    handles.push_back(table.intern(unescape_nuls(text)));
  }
  return handles;
}

Array strings_of(const Array& handles, const StringTable& table) {
  struct Owner {
    std::unordered_map<int64_t, std::string> texts;
    std::vector<const char*> pointers;
  };
  auto owner = std::make_shared<Owner>();
  for (size_t offset = 0; offset < handles.bytes.size; offset += sizeof(int64_t)) {
    int64_t handle = 0;
    std::memcpy(&handle, handles.bytes.data + offset, sizeof handle);
    const auto [entry, is_new] = owner->texts.try_emplace(handle);
    if (is_new) entry->second = escape_nuls(table.at(handle));
    owner->pointers.push_back(entry->second.c_str());
  }
  const auto* data = reinterpret_cast<const std::byte*>(owner->pointers.data());
  return {DType::string, handles.shape, {std::move(owner), data, handles.bytes.size}};
}

}  // namespace anyshape::runtime
