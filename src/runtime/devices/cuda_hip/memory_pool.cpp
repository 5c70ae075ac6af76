#include "runtime/devices/cuda_hip/memory_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/align.h"

namespace anyshape::runtime::cuda_hip {
namespace {

constexpr size_t most_idle_blocks = 256;

// Up to an eighth is spare, so that a block also serves an output that grows a little in each run.
size_t capacity_for(size_t bytes) {
  constexpr size_t finest = 512;
  constexpr size_t coarsest = size_t{2} << 20U;
  return align_up(std::max<size_t>(bytes, 1),
                  std::clamp(std::bit_floor(bytes) / 8, finest, coarsest));
}

}  // namespace

struct MemoryPool::Lease {
  Lease(std::shared_ptr<MemoryPool> pool, DeviceMemory memory, bool is_pooled)
      : pool(std::move(pool)), memory(std::move(memory)), is_pooled(is_pooled) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { pool->give_back({std::move(memory), sharing}, is_pooled); }

  std::shared_ptr<MemoryPool> pool;
  DeviceMemory memory;
  bool is_pooled;
  std::atomic<Sharing> sharing = Sharing::none;
};

MemoryPool::MemoryPool(std::shared_ptr<Context> context)
    : context_(std::move(context)),
      most_idle_bytes_(std::min(context_->gpu.memory_bytes / 16, uint64_t{1} << 30U)) {
  idle_.reserve(most_idle_blocks);
}

DeviceMemory MemoryPool::take(size_t bytes, bool is_pooled) {
  context_->require_usable();
  Block block = is_pooled ? reuse(bytes) : Block();
  if (block.memory.owner == nullptr)
    block.memory = allocate(is_pooled ? capacity_for(bytes) : bytes);
  await_sharers(block.sharing);
  const auto lease =
      std::make_shared<Lease>(shared_from_this(), std::move(block.memory), is_pooled);
  return {lease, lease->memory.address, bytes, &lease->sharing};
}

// The smallest that fits, and of those the latest, whose address a graph may still hold.
MemoryPool::Block MemoryPool::reuse(size_t bytes) {
  size_t most = 2 * capacity_for(bytes);
  const std::lock_guard lock(mutex_);
  auto best = idle_.end();
  for (auto block = idle_.begin(); block != idle_.end(); ++block) {
    if (block->memory.size < bytes || block->memory.size > most) continue;
    best = block;
    most = block->memory.size;
  }
  if (best == idle_.end()) return {};
  Block block = std::move(*best);
  idle_.erase(best);
  idle_bytes_ -= block.memory.size;
  return block;
}

DeviceMemory MemoryPool::allocate(size_t bytes) {
  try {
    return context_->allocate(bytes);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || !release()) throw;
  }
  return context_->allocate(bytes);
}

// A library's own stream may have been destroyed by now, so only the whole GPU can be waited for.
void MemoryPool::await_sharers(Sharing sharing) {
  if (sharing == Sharing::none) return;
  const Driver& driver = context_->driver;
  context_->with_current([&] {
    if (sharing == Sharing::any_stream) return driver.call(driver.api.wait_for_all);
    driver.call(driver.api.wait, default_stream);
  });
}

void MemoryPool::free(std::span<Block> blocks) noexcept {
  for (Block& block : blocks) {
    try {
      await_sharers(block.sharing);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a GPU that fails here runs nothing more.
    }
    block = {};
  }
}

// A forked child may have inherited the mutex locked, and so leaves it alone.
void MemoryPool::give_back(Block block, bool is_pooled) noexcept {
  const size_t bytes = block.memory.size;
  if (!is_pooled || bytes > most_idle_bytes_ || context_->driver.is_inherited()) {
    return free({&block, 1});
  }
  std::unique_lock lock(mutex_);
  while (idle_.size() == most_idle_blocks || idle_bytes_ + bytes > most_idle_bytes_) {
    Block oldest = std::move(idle_.front());
    idle_.erase(idle_.begin());
    idle_bytes_ -= oldest.memory.size;
    lock.unlock();
    free({&oldest, 1});
    lock.lock();
  }
  idle_bytes_ += bytes;
  idle_.push_back(std::move(block));
}

bool MemoryPool::release() {
  if (context_->driver.is_inherited()) return false;
  std::vector<Block> blocks;
  blocks.reserve(most_idle_blocks);
  {
    const std::lock_guard lock(mutex_);
    blocks.swap(idle_);
    idle_bytes_ = 0;
  }
  free(blocks);
  return !blocks.empty();
}

}  // namespace anyshape::runtime::cuda_hip
