#pragma once

#include <cstddef>

namespace anyshape::os {

/// Memory between two wide stretches of pages that may not be touched. One of its ends lies right
/// against them; at the other, the rest of the page holds a pattern.
class GuardedBlock {
 public:
  enum class Tight { start, end };

  /// Its bytes hold the pattern too, which is a NaN to floats. Throws `out_of_memory`.
  GuardedBlock(size_t bytes, Tight tight);
  GuardedBlock(const GuardedBlock&) = delete;
  GuardedBlock& operator=(const GuardedBlock&) = delete;
  ~GuardedBlock();

  std::byte* data() const { return data_; }
  void make_read_only();
  bool has_its_pattern() const;

 private:
  size_t bytes_;
  size_t page_bytes_;
  std::byte* pages_ = nullptr;
  std::byte* data_ = nullptr;
};

}  // namespace anyshape::os
