#include "runtime/output_pool.h"

#include <algorithm>
#include <new>
#include <vector>

#include "base/align.h"
#include "base/os/memory.h"
#include "base/os/threads.h"

namespace anyshape::runtime {

std::shared_ptr<std::byte> OutputPool::take(size_t bytes) {
  constexpr size_t smallest_pooled = size_t{64} << 10U;
  if (bytes < smallest_pooled) {
    static constexpr std::align_val_t alignment{cache_line_bytes};
    return {static_cast<std::byte*>(operator new(bytes, alignment)),
            [](std::byte* memory) { operator delete(memory, alignment); }};
  }
  Block block;
  {
    const std::lock_guard lock(os::fork_safe_mutex());
    const auto fits = std::find_if(unused_.rbegin(), unused_.rend(), [&](const Block& unused) {
      return unused.capacity >= bytes && unused.capacity / 2 <= bytes;
    });
    if (fits != unused_.rend()) {
      block = std::move(*fits);
      unused_.erase(std::next(fits).base());
      unused_bytes_ -= block.capacity;
    }
  }
  if (block.memory == nullptr) {
    // The room to spare serves outputs that grow a little on every run, as a decoder's do.
    block.capacity = bytes + bytes / 4;
    block.memory = os::allocate_pages(block.capacity);
  }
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
  for (; unused_bytes_ > limit_; unused_.pop_front()) {
    unused_bytes_ -= unused_.front().capacity;
    freed_after_unlocking.push_back(std::move(unused_.front()));
  }
}

}  // namespace anyshape::runtime
