#include "ptx/lexer.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace anyshape::ptx {
namespace {

bool is_in_word(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter == '$' || letter == '%' ||
         letter == '.';
}

// The length of `text` up to the end of the first `closing` after its first letter.
size_t length_through(std::string_view text, std::string_view closing) {
  const size_t found = text.find(closing, 1);
  return found == std::string_view::npos ? text.size() : found + closing.size();
}

}  // namespace

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = length_through(rest_, "\n");
    } else if (rest_.starts_with("/*")) {
      length = length_through(rest_, "*/");
    } else if (std::isspace(static_cast<unsigned char>(rest_[0])) == 0) {
      return;
    }
    line_ += std::ranges::count(rest_.substr(0, length), '\n');
    rest_.remove_prefix(length);
  }
}

size_t Lexer::token_length() const {
  if (rest_.empty()) return 0;
  if (rest_[0] == '"') return length_through(rest_, "\"");
  size_t length = 0;
  while (length < rest_.size()) {
    if (is_in_word(rest_[length])) {
      ++length;
    } else if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return std::max<size_t>(length, 1);
}

std::string_view Lexer::next() {
  const std::string_view current = token_;
  skip_blanks();
  token_ = rest_.substr(0, token_length());
  rest_.remove_prefix(token_.size());
  return current;
}

bool Lexer::accept(std::string_view token) {
  if (token_.empty()) refuse("the text ends too early");
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) refuse(fmt::format("expected '{}', but found '{}'", token, token_));
}

void Lexer::skip_line() {
  for (const uint32_t line = line_; !token_.empty() && line_ == line;) next();
}

void Lexer::refuse(const std::string& reason) const {
  fail(ErrorCode::unsupported, "line {}: {}", line_, reason);
}

}  // namespace anyshape::ptx
