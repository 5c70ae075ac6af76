#pragma once

// What a `host_call` can do. Each routine takes row-major operands and integer arguments, and
// fills one result. A string is an i64 handle into the run's table. A list of strings is two i64s:
// where it starts among the run's list items, and its length.

#include <array>
#include <string_view>

namespace anyshape::module {

/// Modules store these numbers.
enum class HostRoutine {
  concatenate,  ///< Two strings to one.
  change_case,  ///< Argument: whether to upper case.
  format,       ///< A number to a string. Argument: the DType, which is i64, u64, f32 or f64.
  parse,        ///< The reverse.
  /// A string to a list. Arguments: the delimiter, or "" for runs of white space; the most splits.
  split,
  /// All of the first operand's strings to one list, less those of the second. Argument: whether
  /// they are compared in lower case.
  remove,
  /// A list to a row of strings. Arguments: the row's width; the padding; whether the items go
  /// between the characters STX and ETX.
  pad_lists,
  /// Rows of i64s to rows of f32 counts. The second operand is a trie: sorted rows of a node, an
  /// item, the node that it leads to, and the column that counts it or −1. The root is 0.
  /// Arguments: the rows; the least and the greatest length of an n-gram; the most items skipped.
  count_ngrams,
  /// A string or a number to its 32-bit MurmurHash3. Arguments: the seed; the bytes of a number, or
  /// 0.
  hash,
  sort_keys,  ///< Strings to i64s that compare as their bytes do.
  // The first argument of these is the least number of characters in a token. The others are
  // regular expressions.
  full_match,  ///< A string to a bool.
  find_all,    ///< A string to the list of its longest matches.
  separate,    ///< A string to the list of what lies between the matches.
};

inline constexpr auto host_routine_names = std::to_array<std::string_view>(
    {"concatenate", "change_case", "format", "parse", "split", "remove", "pad_lists",
     "count_ngrams", "hash", "sort_keys", "full_match", "find_all", "separate"});

}  // namespace anyshape::module
