#pragma once

#include <span>
#include <vector>

#include "runtime/devices/vulkan/commands.h"

namespace anyshape::runtime::vulkan {

/// Sorts dispatches and copies into batches, with a barrier between one batch and the next. The
/// commands of a batch may run concurrently. A command joins the batch after the last one that it
/// conflicts with, so independent chains share their barriers.
class Batcher {
 public:
  /// Chooses the batch for the calls of `add` that follow, whose commands have these accesses.
  void choose(std::span<const Access> accesses, bool needs_new_batch = false);
  template <typename DispatchOrCopy>
  void add(const DispatchOrCopy& command) {
    batches_[chosen_].commands.emplace_back(command);
  }

  /// Moves the commands so far, with their barriers, to the end of `commands`. The last batch stays
  /// open, and `add` may go on.
  void flush(std::vector<Command>& commands);
  /// Once all commands have been flushed and have finished.
  void clear();

 private:
  struct Batch {
    std::vector<Command> commands;
    std::vector<Access> accesses;
  };

  /// Those from `count_` on are empty, and are kept for their storage.
  std::vector<Batch> batches_ = std::vector<Batch>(1);
  size_t count_ = 1;
  size_t chosen_ = 0;
};

}  // namespace anyshape::runtime::vulkan
