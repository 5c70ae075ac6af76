#include "runtime/text/splitting.h"

#include <algorithm>

namespace anyshape::runtime {
namespace {

constexpr std::string_view white_space = " \t\n\v\f\r";

bool starts_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80U; }

bool has_characters(std::string_view text, int64_t least) {
  return std::ranges::count_if(text, starts_character) >= least;
}

/// Past the end of `text`, if `position` is at it.
size_t next_character(std::string_view text, size_t position) {
  ++position;
  while (position < text.size() && !starts_character(text[position])) ++position;
  return position;
}

}  // namespace

Pieces split(std::string_view text, std::string_view delimiter, int64_t most_splits) {
  const bool at_spaces = delimiter.empty();
  if (at_spaces) text = text.substr(0, text.find_last_not_of(white_space) + 1);
  Pieces pieces;
  for (size_t end = 0; !text.empty() || !pieces.empty();
       text.remove_prefix(end + delimiter.size())) {
    if (at_spaces) text.remove_prefix(text.find_first_not_of(white_space));
    end = at_spaces ? text.find_first_of(white_space) : text.find(delimiter);
    if (std::ssize(pieces) == most_splits) end = text.npos;
    pieces.push_back(text.substr(0, end));
    if (end == text.npos) break;
  }
  return pieces;
}

Pieces find_all(std::string_view text, const Regex& token, int64_t least) {
  Pieces pieces;
  Regex::Search search(token, text);
  for (size_t start = 0; start < text.size();) {
    const auto match = search.from(start);
    if (!match) break;
    const size_t position = match->data() - text.data();
    const bool is_kept = !match->empty() && has_characters(*match, least);
    if (is_kept) pieces.push_back(*match);
    start = is_kept ? position + match->size() : next_character(text, position);
  }
  return pieces;
}

Pieces separate(std::string_view text, const Regex& separator, int64_t least) {
  Pieces pieces;
  Regex::Search search(separator, text);
  for (size_t start = 0; start < text.size();) {
    const std::string_view match = search.from(start).value_or(text.substr(text.size()));
    const size_t position = match.data() - text.data();
    const std::string_view piece = text.substr(start, position - start);
    if (has_characters(piece, least)) pieces.push_back(piece);
    start = match.empty() ? next_character(text, position) : position + match.size();
  }
  return pieces;
}

}  // namespace anyshape::runtime
