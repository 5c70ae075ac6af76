#include "runtime/devices/vulkan/grouper.h"

#include <algorithm>
#include <iterator>

namespace anyshape::runtime::vulkan {

void Grouper::choose(std::span<const Access> accesses, bool needs_new_group) {
  // Bounds the search for a command that depends on nothing recent.
  constexpr size_t most_groups_passed = 16;
  const auto has_conflict = [&](const Group& group) {
    return std::ranges::find_first_of(group.accesses, accesses, conflict) != group.accesses.end();
  };
  const size_t earliest = needs_new_group ? count_ : count_ - std::min(count_, most_groups_passed);
  chosen_ = count_;
  while (chosen_ > earliest && !has_conflict(groups_[chosen_ - 1])) --chosen_;
  if (chosen_ == count_ && ++count_ > groups_.size()) groups_.emplace_back();
  std::vector<Access>& joined = groups_[chosen_].accesses;
  joined.insert(joined.end(), accesses.begin(), accesses.end());
}

void Grouper::flush(std::vector<Command>& commands) {
  for (size_t i = 0; i < count_; ++i) {
    if (i > 0) commands.emplace_back(between_commands);
    std::ranges::move(groups_[i].commands, std::back_inserter(commands));
    groups_[i].commands.clear();
  }
  // What is still to come of the chosen command now runs beside the last group. It conflicts with
  // none that it had passed.
  std::vector<Access>& open = groups_[count_ - 1].accesses;
  if (chosen_ != count_ - 1) {
    open.insert(open.end(), groups_[chosen_].accesses.begin(), groups_[chosen_].accesses.end());
  }
  groups_[0].accesses.swap(open);
  for (size_t i = 1; i < count_; ++i) groups_[i].accesses.clear();
  count_ = 1;
  chosen_ = 0;
}

void Grouper::clear() { groups_[0].accesses.clear(); }

}  // namespace anyshape::runtime::vulkan
