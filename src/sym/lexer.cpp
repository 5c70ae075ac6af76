#include "sym/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/printable.h"

namespace anyshape::sym {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool starts_name(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}

bool continues_name(char letter) {
  return starts_name(letter) || is_digit(letter) || letter == '.';
}

TokenKind kind_of(std::string_view rest) {
  if (rest.empty()) return TokenKind::end;
  if (rest[0] == '\n') return TokenKind::line_end;
  if (rest[0] == '"') return TokenKind::string;
  if (is_digit(rest[0])) return TokenKind::number;
  return starts_name(rest[0]) ? TokenKind::name : TokenKind::punctuation;
}

}  // namespace

TextError::TextError(std::string_view text, std::string_view place, std::string_view reason)
    : Error(ErrorCode::invalid_model,
            fmt::format("line {}: {}", 1 + std::count(text.begin(), place.begin(), '\n'), reason)),
      offset(place.data() - text.data()),
      reason(reason) {}

Lexer::Lexer(std::string_view text, LineEnds line_ends)
    : text_(text), rest_(text), token_{.text = text.substr(0, 0)}, line_ends_(line_ends) {
  scan();
  if (at(TokenKind::line_end)) scan();
}

void Lexer::skip_blanks() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
}

size_t Lexer::token_length(TokenKind kind) const {
  constexpr std::array<std::string_view, 10> compounds{
      "...", "<<", ">>", "<=", ">=", "==", "!=", "+=", "*=", "->"};
  const auto letter = [&](size_t place) { return place < rest_.size() ? rest_[place] : '\n'; };
  size_t length = 1;
  switch (kind) {
    case TokenKind::name:
      while (continues_name(letter(length))) ++length;
      break;
    case TokenKind::number:
      while (continues_name(letter(length)) ||
             ((letter(length - 1) == 'e' || letter(length - 1) == 'E') &&
              (letter(length) == '-' || letter(length) == '+'))) {
        ++length;
      }
      break;
    case TokenKind::string:
      while (letter(length) != '"') {
        if (letter(length) == '\n') fail("a string is not closed");
        length += letter(length) == '\\' ? 2 : 1;
      }
      return length + 1;
    case TokenKind::punctuation:
      for (const std::string_view compound : compounds) {
        if (rest_.starts_with(compound)) return compound.size();
      }
      break;
    case TokenKind::line_end:
      break;
    case TokenKind::end:
      return 0;
  }
  return length;
}

void Lexer::scan() {
  skip_blanks();
  token_ = {kind_of(rest_), rest_.substr(0, 0)};
  token_.text = rest_.substr(0, token_length(token_.kind));
  rest_.remove_prefix(token_.text.size());
  if ((at("(") || at("[")) && ++open_brackets_ > deepest_nesting) {
    fail(fmt::format("more than {} brackets are open", deepest_nesting));
  }
  if (at(")") || at("]")) --open_brackets_;
  if (!at(TokenKind::line_end)) return;
  for (skip_blanks(); rest_.starts_with('\n'); skip_blanks()) rest_.remove_prefix(1);
  if (line_ends_ == LineEnds::outside_brackets && open_brackets_ > 0) scan();
}

bool Lexer::followed_by(std::string_view text) const {
  Lexer ahead = *this;
  ahead.scan();
  return ahead.at(text);
}

Token Lexer::take() {
  const Token taken = token_;
  scan();
  return taken;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  scan();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("'{}'", text));
}

std::string Lexer::name() {
  if (!at(TokenKind::name)) expected("a name");
  return std::string(take().text);
}

std::string Lexer::string() {
  if (!at(TokenKind::string)) expected("a string");
  const Token token = take();
  const std::string_view text = token.text;
  std::string result;
  for (size_t place = 1; place + 1 < text.size(); ++place) {
    const bool escaped = text[place] == '\\';
    if (escaped) ++place;
    if (escaped && text[place] == 'x') {
      const std::string_view digits = text.substr(place + 1, 2);
      uint8_t byte = 0;
      const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
      if (end - digits.begin() != 2) fail_at(token, "\\x needs two hexadecimal digits");
      result += static_cast<char>(byte);
      place += 2;
    } else {
      result += escaped && text[place] == 'n' ? '\n' : text[place];
    }
  }
  return result;
}

int64_t Lexer::integer() {
  const bool negative = accept("-");
  const std::string text = fmt::format("{}{}", negative ? "-" : "", token_.text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) expected("a 64-bit integer");
  scan();
  return value;
}

int Lexer::small_integer() {
  const Token place = token_;
  const int64_t value = integer();
  if (!std::in_range<int>(value)) fail_at(place, fmt::format("{} does not fit in 32 bits", value));
  return static_cast<int>(value);
}

void Lexer::end_line() {
  if (!at(TokenKind::line_end) && !at(TokenKind::end)) expected("the end of the line");
  scan();
}

void Lexer::fail_at(const Token& token, std::string_view message) const {
  throw TextError(text_, token.text, message);
}

void Lexer::expected(std::string_view what) const {
  if (at(TokenKind::end)) fail(fmt::format("expected {}, but the text ends", what));
  if (at(TokenKind::line_end)) fail(fmt::format("expected {}, but the line ends", what));
  fail(fmt::format("expected {}, but found '{}'", what, token_.text));
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return printable(result) + '"';
}

std::string as_name(std::string_view text) {
  std::string name = text.empty() || is_digit(text[0]) || text[0] == '.' ? "_" : "";
  for (const char letter : text) name += continues_name(letter) ? letter : '_';
  return name;
}

}  // namespace anyshape::sym
