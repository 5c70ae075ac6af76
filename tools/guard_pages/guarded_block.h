#pragma once

#include <cstddef>

namespace anyshape::testing {

/// Memory between two wide ranges of guard pages, to which any access is a SIGSEGV. The `Tight` end
/// touches its guard pages; at the other end, the rest of the page is filled with a pattern.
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

}  // namespace anyshape::testing
