#include <algorithm>
#include <set>

#include "kernel/matrices.h"
#include "kernel/workgroup.h"

namespace anyshape::kernel {
namespace {

struct Lifetimes {
  const Kernel& kernel;
  std::vector<int> order;  ///< Buffers, in the order of their first allocation.
  std::map<int, sym::Expr> word_counts;
  std::set<std::pair<int, int>> coexisting;

  // An unrolled loop opens no scope here, since unrolling will merge its iterations into the
  // enclosing block.
  void add(const Block& block, std::set<int>& live) {
    for (const Statement& statement : block) {
      if (statement.kind == StatementKind::allocate) {
        add_allocation(statement, live);
      } else if (statement.kind == StatementKind::loop && statement.loop == LoopKind::unrolled) {
        for (int64_t iteration = 0; iteration < std::min<int64_t>(statement.value.offset(), 2);
             ++iteration) {
          add(statement.body, live);
        }
      } else {
        add_inner(statement.body, live);
        add_inner(statement.otherwise, live);
      }
    }
  }

  void add_inner(const Block& block, std::set<int> live) { add(block, live); }

  void add_allocation(const Statement& allocation, std::set<int>& live) {
    const Buffer& buffer = kernel.buffers[allocation.buffer];
    if (buffer.space != MemorySpace::workgroup) return;
    const auto [entry, is_new] = word_counts.emplace(allocation.buffer, 0);
    if (is_new) order.push_back(allocation.buffer);
    entry->second = sym::max(entry->second, allocation.value * words_of(buffer.type));
    for (const int other : live) coexisting.insert(std::minmax(other, allocation.buffer));
    live.insert(allocation.buffer);
  }
};

}  // namespace

WorkgroupLayout lay_out_workgroup(const Kernel& kernel) {
  Lifetimes lifetimes{kernel};
  lifetimes.add_inner(kernel.body, {});
  WorkgroupLayout layout{.word_counts = std::move(lifetimes.word_counts)};
  for (const int buffer : lifetimes.order) {
    sym::Expr offset = 0;
    for (const auto& [other, other_offset] : layout.word_offsets) {
      if (!lifetimes.coexisting.contains(std::minmax(other, buffer))) continue;
      offset = sym::max(offset, other_offset + layout.word_counts.at(other));
    }
    if (kernel.buffers[buffer].matrices) offset = sym::round_up(offset, matrix_alignment_words);
    layout.word_offsets[buffer] = offset;
    layout.words = sym::max(layout.words, offset + layout.word_counts.at(buffer));
  }
  return layout;
}

}  // namespace anyshape::kernel
