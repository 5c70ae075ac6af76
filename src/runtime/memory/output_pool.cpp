#include "runtime/memory/output_pool.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/align.h"
#include "base/os/memory.h"
#include "base/os/threads.h"

namespace anyshape::runtime {

std::shared_ptr<std::byte> OutputPool::take(size_t bytes) {
  constexpr size_t smallest_pooled = size_t{64} << 10U;
  if (bytes < smallest_pooled) {
    // Aligned by hand: glibc cuts an aligned block out of a larger one and caches the offcuts, so
    // the freed block cannot merge with its neighbours and the heap grows with each new size.
    const auto memory = std::make_shared_for_overwrite<std::byte[]>(bytes + cache_line_bytes);
    const auto start = reinterpret_cast<uintptr_t>(memory.get());
    return {memory, memory.get() + (align_up(start, cache_line_bytes) - start)};
  }
  // The spare capacity serves outputs that grow a little on every run, as a KV cache does.
  const size_t capacity = bytes + bytes / 4;
  Block block;
  {
    std::vector<Block> freed_after_unlocking;
    const std::lock_guard lock(os::fork_safe_mutex());
    const auto fits = std::find_if(unused_.rbegin(), unused_.rend(), [&](const Block& unused) {
      return unused.capacity >= bytes && unused.capacity / 2 <= bytes;
    });
    if (fits != unused_.rend()) {
      block = std::move(*fits);
      unused_.erase(std::next(fits).base());
      unused_bytes_ -= block.capacity;
    } else {
      // The new block takes the place of old ones, so that changing sizes add no memory.
      freed_after_unlocking = remove_beyond(unused_bytes_ - std::min(unused_bytes_, capacity));
    }
  }
  if (block.memory == nullptr) block = {os::allocate_pages(capacity), capacity};
  std::byte* memory = block.memory.get();
  return {memory, [pool = weak_from_this(), block = std::move(block)](std::byte*) mutable {
            if (const auto alive = pool.lock()) alive->give_back(std::move(block));
          }};
}

void OutputPool::give_back(Block block) {
  size_t limit = 0;
  {
    const std::lock_guard lock(os::fork_safe_mutex());
    unused_bytes_ += block.capacity;
    unused_.push_back(std::move(block));
    limit = limit_;
  }
  keep_at_most(limit);
}

void OutputPool::keep_at_most(size_t bytes) {
  std::vector<Block> freed_after_unlocking;
  const std::lock_guard lock(os::fork_safe_mutex());
  limit_ = bytes;
  freed_after_unlocking = remove_beyond(bytes);
}

std::vector<OutputPool::Block> OutputPool::remove_beyond(size_t bytes) {
  std::vector<Block> removed;
  for (; unused_bytes_ > bytes; unused_.pop_front()) {
    unused_bytes_ -= unused_.front().capacity;
    removed.push_back(std::move(unused_.front()));
  }
  return removed;
}

}  // namespace anyshape::runtime
