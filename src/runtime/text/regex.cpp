#include "runtime/text/regex.h"

#include <array>
#include <cstdint>
#include <new>
#include <vector>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/per_thread.h"
#include "base/printable.h"

namespace anyshape::runtime {
namespace {

// The numbers are those of pcre2.h.
constexpr uint32_t dollar_only_at_end = 0x10;
constexpr uint32_t utf = 0x80000;
constexpr uint32_t no_utf_check = 0x40000000;
constexpr uint32_t anchored = 0x80000000;
constexpr int no_match = -1;
constexpr int workspace_too_small = -43;

template <typename Function>
Function* entry_point(const char* name) {
  return reinterpret_cast<Function*>(os::load_symbol(std::string(os::pcre2_library), name));
}

struct Pcre2 {
  using Compile = void*(const char*, size_t, uint32_t, int*, size_t*, void*);
  using Match = int(const void*, const char*, size_t, size_t, uint32_t, void*, void*, int*, size_t);
  using Free = void(void*);
  using CreateMatch = void*(uint32_t, void*);
  using Offsets = size_t*(void*);
  using Message = int(int, char*, size_t);

  Compile* compile = entry_point<Compile>("pcre2_compile_8");
  Free* free_code = entry_point<Free>("pcre2_code_free_8");
  CreateMatch* create_match = entry_point<CreateMatch>("pcre2_match_data_create_8");
  Free* free_match = entry_point<Free>("pcre2_match_data_free_8");
  Match* match = entry_point<Match>("pcre2_dfa_match_8");
  Offsets* offsets = entry_point<Offsets>("pcre2_get_ovector_pointer_8");
  Message* message = entry_point<Message>("pcre2_get_error_message_8");
};

const Pcre2& pcre2() {
  static const Pcre2 library;
  return library;
}

std::string message_of(int error) {
  std::array<char, 256> text{};
  pcre2().message(error, text.data(), text.size());
  return text.data();
}

}  // namespace

Regex::Regex(std::string pattern) : pattern_(std::move(pattern)) {
  int error = 0;
  size_t offset = 0;
  void* code = pcre2().compile(pattern_.data(), pattern_.size(), utf | dollar_only_at_end, &error,
                               &offset, nullptr);
  if (code == nullptr) {
    fail(ErrorCode::invalid_model, "the regular expression '{}' is malformed at byte {}: {}",
         printable(pattern_), offset, message_of(error));
  }
  code_.reset(code, pcre2().free_code);
}

Regex::Search::Search(const Regex& regex, std::string_view text)
    : regex_(regex), text_(text), match_(pcre2().create_match(1, nullptr), pcre2().free_match) {
  if (match_ == nullptr) throw std::bad_alloc();
}

std::optional<std::string_view> Regex::Search::from(size_t start, bool is_anchored) {
  auto& workspace = os::per_thread<std::vector<int>, Regex>();
  if (workspace.empty()) workspace.resize(1024);
  const uint32_t options = (is_checked_ ? no_utf_check : 0) | (is_anchored ? anchored : 0);
  int result = 0;
  for (;; workspace.resize(2 * workspace.size())) {
    result = pcre2().match(regex_.code_.get(), text_.data(), text_.size(), start, options,
                           match_.get(), nullptr, workspace.data(), workspace.size());
    if (result != workspace_too_small) break;
  }
  if (result < no_match) {
    fail(ErrorCode::invalid_input, "'{}' cannot be matched in '{}': {}", printable(regex_.pattern_),
         clipped(printable(text_), 80), message_of(result));
  }
  is_checked_ = true;
  if (result == no_match) return std::nullopt;
  const size_t* offsets = pcre2().offsets(match_.get());
  return text_.substr(offsets[0], offsets[1] - offsets[0]);
}

}  // namespace anyshape::runtime
