#pragma once

#include <deque>
#include <vector>

#include "interpreter/memory.h"

namespace anyshape::kernel::interpreter {

/// A workgroup's asynchronous copies. Each spoils its target when it starts, and lands only at the
/// wait that covers it. Both count as writes, so a missing wait or barrier shows.
class Copies {
 public:
  explicit Copies(Memory& memory) : memory_(memory) {}

  /// From the element `source`, or zeros without one, to the word `target`.
  void start(const Statement& copy, std::optional<int64_t> source, int64_t target, int thread);
  void commit();
  void wait(int64_t unfinished_groups);
  /// Throws a Fault if a copy has not landed.
  void end_workgroup();

 private:
  struct Word {
    int buffer = 0;
    int64_t index = 0;
    int thread = 0;
    Element value;
  };

  Memory& memory_;
  std::vector<Word> started_;
  std::deque<std::vector<Word>> groups_;
};

}  // namespace anyshape::kernel::interpreter
