#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace anyshape::ptx {

/// Splits PTX into words, strings and single marks, and drops comments. A word keeps its dots, so
/// an opcode with its modifiers is one token.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { next(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token_; }
  uint32_t line() const { return line_; }

  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// Drops the tokens of the current line.
  void skip_line();

  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  void skip_blanks();
  size_t token_length() const;

  std::string_view rest_;
  std::string_view token_;
  uint32_t line_ = 1;
};

}  // namespace anyshape::ptx
