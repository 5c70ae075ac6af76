#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace anyshape::runtime {

/// A regular expression on UTF-8, matched without backtracking. Of the matches that start first, it
/// takes the longest. The system's PCRE2 is loaded for the first one, so that a program whose
/// models have none does not need it.
class Regex {
 public:
  /// Throws an `invalid_model` error for a malformed pattern.
  explicit Regex(std::string pattern);

  /// One thread's searches in one text, which must outlive it.
  class Search {
   public:
    Search(const Regex& regex, std::string_view text);
    /// The first match that starts at `start` or later; or only at `start`, if `is_anchored`.
    /// The first call throws an `invalid_input` error if the text is not UTF-8.
    std::optional<std::string_view> from(size_t start, bool is_anchored = false);

   private:
    const Regex& regex_;
    std::string_view text_;
    std::shared_ptr<void> match_;
    bool is_checked_ = false;
  };

 private:
  std::string pattern_;
  std::shared_ptr<void> code_;
};

}  // namespace anyshape::runtime
