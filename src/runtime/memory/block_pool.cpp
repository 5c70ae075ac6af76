#include "runtime/memory/block_pool.h"

#include <algorithm>

namespace anyshape::runtime {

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

DeviceMemory BlockPool::allocate(size_t bytes, Budget& budget) {
  constexpr size_t smallest = 4096;
  const uint64_t spare_bytes = budget.left();
  const size_t room = std::min<uint64_t>(bytes / 4, spare_bytes);
  const size_t kept =
      std::min<uint64_t>(spare_bytes - room, 2 * std::max(most_taken_bytes_, taken_bytes_ + bytes));
  auto oldest_kept = idle_.begin();
  for (; idle_bytes_ > kept; ++oldest_kept) {
    idle_bytes_ -= oldest_kept->size;
    budget.let_go(oldest_kept->size);
  }
  idle_.erase(idle_.begin(), oldest_kept);
  const size_t size = std::max(bytes + room, smallest);
  budget.hold(size);
  DeviceMemory block = device_.allocate(size);
  count_as_taken(block);
  return block;
}

void BlockPool::give_back(DeviceMemory block) {
  taken_bytes_ -= block.size;
  idle_bytes_ += block.size;
  idle_.push_back(std::move(block));
}

}  // namespace anyshape::runtime
