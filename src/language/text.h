#pragma once

#include <string>
#include <string_view>

#include "sym/lexer.h"

namespace anyshape::language {

/// `text` without a byte order mark, and with "\n" for every kind of line end.
std::string normalized(std::string_view text);

/// Throws a TextError for a character that no token has, and for a statement so long or so deeply
/// nested that the passes, which recurse, could run out of stack.
void check_text(std::string_view text);

/// "FILE:LINE:COLUMN: KIND: reason", then the line, then a caret under the place.
std::string report(const sym::TextError& error, std::string_view kind, std::string_view file,
                   std::string_view text);

/// Takes a name that a user may give to a kernel, tensor, size, axis or loop.
sym::Token take_new_name(sym::Lexer& lexer);

}  // namespace anyshape::language
