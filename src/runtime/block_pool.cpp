#include "runtime/block_pool.h"

#include <algorithm>

#include "base/error.h"

namespace anyshape::runtime {

void Budget::charge(uint64_t bytes) {
  if (bytes > left()) {
    fail(ErrorCode::out_of_memory, "the run needs {} bytes, but the memory limit is {}",
         used_ + bytes, limit_);
  }
  used_ += bytes;
}

void BlockPool::count_as_taken(const DeviceMemory& block) {
  taken_bytes_ += block.size;
  most_taken_bytes_ = std::max(most_taken_bytes_, taken_bytes_);
}

DeviceMemory BlockPool::reuse(size_t least, size_t most) {
  auto best = idle_.end();
  for (auto block = idle_.begin(); block != idle_.end(); ++block) {
    if (block->size < least || block->size > most) continue;
    best = block;
    most = block->size;
  }
  if (best == idle_.end()) return {};
  DeviceMemory block = std::move(*best);
  idle_.erase(best);
  idle_bytes_ -= block.size;
  count_as_taken(block);
  return block;
}

DeviceMemory BlockPool::allocate(size_t bytes, uint64_t spare_bytes) {
  constexpr size_t smallest = 4096;
  const size_t room = std::min<uint64_t>(bytes / 4, spare_bytes);
  const size_t kept =
      std::min<uint64_t>(spare_bytes - room, 2 * std::max(most_taken_bytes_, taken_bytes_ + bytes));
  auto oldest_kept = idle_.begin();
  for (; idle_bytes_ > kept; ++oldest_kept) idle_bytes_ -= oldest_kept->size;
  idle_.erase(idle_.begin(), oldest_kept);
  DeviceMemory block = device_.allocate(std::max(bytes + room, smallest));
  count_as_taken(block);
  return block;
}

void BlockPool::give_back(DeviceMemory block) {
  taken_bytes_ -= block.size;
  idle_bytes_ += block.size;
  idle_.push_back(std::move(block));
}

}  // namespace anyshape::runtime
