#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/devices/cuda_hip/context.h"

namespace anyshape::runtime::cuda_hip {

/// The memory of a GPU's Tensors. It keeps the blocks that come back, since the driver takes as
/// long to allocate one as a small model takes to run, and waits for the whole GPU to free one.
/// Any number of threads may use it.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  explicit MemoryPool(std::shared_ptr<Context> context);
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool() { free(idle_); }

  /// As Device::allocate_tensor. Before it reuses a block that another library has had, it waits
  /// for the streams on which that library may still use it.
  DeviceMemory take(size_t bytes, bool is_pooled);
  /// Straight from the driver, to which the idle blocks go back if it is out of memory.
  DeviceMemory allocate(size_t bytes);
  /// Frees the idle blocks. False if there were none.
  bool release();

 private:
  struct Block {
    DeviceMemory memory;
    Sharing sharing = Sharing::none;
  };
  struct Lease;

  Block reuse(size_t bytes);
  void give_back(Block block, bool is_pooled) noexcept;
  void await_sharers(Sharing sharing);
  void free(std::span<Block> blocks) noexcept;

  std::shared_ptr<Context> context_;
  const size_t most_idle_bytes_;
  std::mutex mutex_;
  std::vector<Block> idle_;  // The oldest first.
  size_t idle_bytes_ = 0;
};

}  // namespace anyshape::runtime::cuda_hip
