#pragma once

// A model's names may hold any bytes. These make text of them, and leave alone what is text
// already, so using one twice does no harm.

#include <string>
#include <string_view>

namespace anyshape {

/// Valid UTF-8 that a C string can hold: any other byte is spelt as `\xff`.
std::string as_utf8(std::string_view bytes);

/// The same, and safe on a terminal: characters that move the cursor, start an escape sequence or
/// reorder a line are escaped too, except those in `kept`. A line feed is spelt `\n`.
std::string printable(std::string_view bytes, std::string_view kept = "");

/// The start of UTF-8 `text`, in whole characters, that fits in `most_bytes`.
std::string_view clipped(std::string_view text, size_t most_bytes);

}  // namespace anyshape
