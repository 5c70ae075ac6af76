#include "language/text.h"

#include <algorithm>
#include <array>

namespace anyshape::language {

using sym::TokenKind;

std::string normalized(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::string result;
  for (size_t place = 0; place < text.size(); ++place) {
    if (text.substr(place, 2) != "\r\n") result += text[place] == '\r' ? '\n' : text[place];
  }
  return result;
}

void check_text(std::string_view text) {
  constexpr int most_tokens = 2000;
  constexpr int most_depth = 64;
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    throw sym::TextError(text, text.substr(zero),
                         "the source has a zero byte; it must be UTF-8 text");
  }
  int tokens = 0;
  int depth = 0;
  for (sym::Lexer lexer(text, sym::LineEnds::outside_brackets); !lexer.at(TokenKind::end);
       lexer.take()) {
    const auto letter = static_cast<unsigned char>(lexer.peek().text[0]);
    if (lexer.at(TokenKind::punctuation) && (letter < ' ' || letter > '~')) {
      lexer.fail("this character may stand only in a comment; the code itself is plain ASCII");
    }
    if (lexer.at("(") || lexer.at("[")) ++depth;
    if (lexer.at(")") || lexer.at("]")) --depth;
    if (lexer.at(TokenKind::line_end)) tokens = depth = 0;
    if (++tokens > most_tokens || depth > most_depth) {
      lexer.fail(fmt::format("a statement may have {} tokens and {} open brackets at most",
                             most_tokens, most_depth));
    }
  }
}

std::string report(const sym::TextError& error, std::string_view kind, std::string_view file,
                   std::string_view text) {
  const std::string_view before = text.substr(0, error.offset);
  const size_t start = before.rfind('\n') + 1;  // 0 on the first line.
  std::string line(text.substr(start, text.find('\n', start) - start));
  std::erase(line, '\0');
  std::string caret(before.substr(start));
  std::ranges::replace_if(caret, [](char letter) { return letter != '\t'; }, ' ');
  return fmt::format("{}:{}:{}: {}: {}\n{}\n{}^\n", file, 1 + std::ranges::count(before, '\n'),
                     1 + caret.size(), kind, error.reason, line, caret);
}

sym::Token take_new_name(sym::Lexer& lexer) {
  // "fold" is reserved because generated variables start with "fold.", as the loops of a tensor of
  // that name would.
  constexpr auto reserved =
      std::to_array<std::string_view>({"and", "else", "false", "fold", "for", "inf", "kernel",
                                       "nan", "not", "or", "schedule", "true"});
  if (!lexer.at(TokenKind::name) || lexer.peek().text.find('.') != std::string_view::npos) {
    lexer.expected("a name of letters, digits and underscores");
  }
  if (std::ranges::count(reserved, lexer.peek().text) > 0) {
    lexer.fail(fmt::format("'{}' is a reserved word", lexer.peek().text));
  }
  return lexer.take();
}

}  // namespace anyshape::language
