#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace anyshape {

/// Interned strings. Two handles are equal exactly if their strings are, and handle 0 is "".
class StringTable {
 public:
  /// Goes on from the handles of `constants`, which must outlive this and no longer grow.
  explicit StringTable(const StringTable* constants = nullptr);
  StringTable(const StringTable&) = delete;
  StringTable& operator=(const StringTable&) = delete;

  int64_t intern(std::string_view text);
  const std::string& at(int64_t handle) const;
  int64_t size() const { return first_ + std::ssize(strings_); }
  /// About how much memory its own strings take.
  size_t bytes() const { return bytes_; }

 private:
  const StringTable* constants_;
  int64_t first_;
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, int64_t> handles_;
  size_t bytes_ = 0;
};

}  // namespace anyshape
