#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

namespace anyshape::runtime {

/// Memory for outputs. Large blocks come back here when the caller drops them, since touching
/// fresh pages on every run can cost as much as the kernel that fills them.
class OutputPool : public std::enable_shared_from_this<OutputPool> {
 public:
  /// Aligned to 64 bytes. It may outlive the pool.
  std::shared_ptr<std::byte> take(size_t bytes);

  /// Frees the oldest unused blocks beyond `bytes`, now and as more come back.
  void keep_at_most(size_t bytes);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t capacity = 0;
  };
  void give_back(Block block);
  /// The oldest first. The caller holds the lock.
  std::vector<Block> remove_beyond(size_t bytes);

  std::deque<Block> unused_;
  size_t unused_bytes_ = 0;
  size_t limit_ = 0;
};

}  // namespace anyshape::runtime
