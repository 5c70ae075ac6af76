#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace anyshape::sym {

enum class TokenKind {
  name,    ///< As a symbol's.
  number,  ///< Without a sign, but with any fraction, exponent and suffix: "1.5e-3_f64".
  string,  ///< With its quotes.
  punctuation,
  line_end,  ///< One or more.
  end,
};

struct Token {
  TokenKind kind = TokenKind::end;
  std::string_view text;
};

/// An `invalid_model` error whose message gives the line.
class TextError : public Error {
 public:
  /// `place` lies within `text`.
  TextError(std::string_view text, std::string_view place, std::string_view reason);

  size_t offset;  ///< In bytes.
  std::string reason;
};

/// The limit on nested brackets and blocks, since the parsers recurse.
inline constexpr int deepest_nesting = 256;

enum class LineEnds { always, outside_brackets };

/// The tokens of every text form. `#` starts a comment. A copy looks ahead without consuming.
/// Failures are TextErrors.
class Lexer {
 public:
  /// `text` must outlive the lexer.
  explicit Lexer(std::string_view text, LineEnds line_ends = LineEnds::always);

  const Token& peek() const { return token_; }
  bool at(TokenKind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text; }
  /// Whether the token after this one is `text`.
  bool followed_by(std::string_view text) const;

  Token take();
  /// Takes the token if it is `text`.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string name();
  std::string string();
  /// With an optional minus sign.
  int64_t integer();
  int small_integer();
  /// Takes the end of a line, or sees the end of the text.
  void end_line();

  /// Calls `item` for each element of a list with commas, and takes `close` after it.
  template <typename Item>
  void list(std::string_view close, const Item& item) {
    if (accept(close)) return;
    do {
      item();
    } while (accept(","));
    expect(close);
  }

  [[noreturn]] void fail(std::string_view message) const { fail_at(token_, message); }
  [[noreturn]] void fail_at(const Token& token, std::string_view message) const;
  /// Says that `what` was expected, and what was found.
  [[noreturn]] void expected(std::string_view what) const;

 private:
  void skip_blanks();
  void scan();
  size_t token_length(TokenKind kind) const;

  std::string_view text_;
  std::string_view rest_;
  Token token_;
  LineEnds line_ends_;
  int open_brackets_ = 0;
};

/// `text` as a string token.
std::string quoted(std::string_view text);

/// `text` as a name token, with an underscore for whatever a name cannot hold.
std::string as_name(std::string_view text);

}  // namespace anyshape::sym
