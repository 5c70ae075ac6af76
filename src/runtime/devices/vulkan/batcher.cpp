#include "runtime/devices/vulkan/batcher.h"

#include <algorithm>
#include <iterator>

namespace anyshape::runtime::vulkan {

void Batcher::choose(std::span<const Access> accesses, bool needs_new_batch) {
  // Bounds the search for a command that depends on nothing recent.
  constexpr size_t most_batches_passed = 16;
  const auto has_conflict = [&](const Batch& batch) {
    return std::ranges::find_first_of(batch.accesses, accesses, conflict) != batch.accesses.end();
  };
  const size_t earliest = needs_new_batch ? count_ : count_ - std::min(count_, most_batches_passed);
  chosen_ = count_;
  while (chosen_ > earliest && !has_conflict(batches_[chosen_ - 1])) --chosen_;
  if (chosen_ == count_ && ++count_ > batches_.size()) batches_.emplace_back();
  std::vector<Access>& joined = batches_[chosen_].accesses;
  joined.insert(joined.end(), accesses.begin(), accesses.end());
}

void Batcher::flush(std::vector<Command>& commands) {
  for (size_t i = 0; i < count_; ++i) {
    if (i > 0) commands.emplace_back(between_commands);
    std::ranges::move(batches_[i].commands, std::back_inserter(commands));
    batches_[i].commands.clear();
  }
  // Any further parts of the chosen command will join the open batch, so its accesses go there too.
  // That is safe, since it conflicts with none of the batches that it was moved ahead of.
  std::vector<Access>& open = batches_[count_ - 1].accesses;
  if (chosen_ != count_ - 1) {
    open.insert(open.end(), batches_[chosen_].accesses.begin(), batches_[chosen_].accesses.end());
  }
  batches_[0].accesses.swap(open);
  for (size_t i = 1; i < count_; ++i) batches_[i].accesses.clear();
  count_ = 1;
  chosen_ = 0;
}

void Batcher::clear() { batches_[0].accesses.clear(); }

}  // namespace anyshape::runtime::vulkan
