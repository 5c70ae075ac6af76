#include "interpreter/copies.h"

#include <algorithm>
#include <utility>

#include "kernel/copies.h"

namespace anyshape::kernel::interpreter {

void Copies::start(const Statement& copy, std::optional<int64_t> source, int64_t target,
                   int thread) {
  constexpr int words = copy_bytes / 4;
  const int bytes = size_of(copy.stored->type);
  if (target % words != 0 || source.value_or(0) * bytes % copy_bytes != 0) {
    throw Fault("a copy is not aligned");
  }
  for (int word = 0; word < words; ++word) {
    Element value{source ? 0 : copy.stored->bits};
    for (int byte = 0; byte < 4 && source; byte += bytes) {
      const Element part =
          memory_.load(copy.stored->source, *source + (4 * word + byte) / bytes, thread);
      value.bits |= part.bits << (8 * byte);
      if (part.poison) value.poison = part.poison;
    }
    memory_.store(copy.buffer, target + word, thread, {0, {Poison::unread}});
    started_.push_back({copy.buffer, target + word, thread, value});
  }
}

void Copies::commit() { groups_.push_back(std::exchange(started_, {})); }

void Copies::wait(int64_t unfinished_groups) {
  for (; std::ssize(groups_) > unfinished_groups; groups_.pop_front()) {
    for (const Word& word : groups_.front()) {
      memory_.store(word.buffer, word.index, word.thread, word.value);
    }
  }
}

void Copies::end_workgroup() {
  commit();
  if (!std::ranges::all_of(groups_, &std::vector<Word>::empty)) {
    throw Fault("it ends with a copy that no wait covers");
  }
  groups_.clear();
}

}  // namespace anyshape::kernel::interpreter
