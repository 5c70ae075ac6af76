#include <set>
#include <utility>

#include "kernel/workgroup.h"
#include "sym/prove.h"

namespace anyshape::kernel {
namespace {

/// The workgroup buffers that some code reads and writes.
struct Accesses {
  std::set<int> reads;
  std::set<int> writes;
  /// Written by `copy` statements. Whoever made those has ordered them before the buffer's reads.
  std::set<int> copies;

  void add(const Accesses& other) {
    reads.insert(other.reads.begin(), other.reads.end());
    writes.insert(other.writes.begin(), other.writes.end());
    copies.insert(other.copies.begin(), other.copies.end());
  }
};

/// The accesses of a sequence of statements that can race with the code before or after it.
struct Summary {
  Accesses head;             ///< Those that may come before its first barrier.
  Accesses tail;             ///< Those that may come after its last barrier.
  bool has_barrier = false;  ///< True only if every path has one.

  void append(const Summary& next) {
    if (!has_barrier) head.add(next.head);
    if (next.has_barrier) tail = {};
    tail.add(next.tail);
    has_barrier = has_barrier || next.has_barrier;
  }
};

/// Works from the inside out, so that a barrier which only a loop's first iteration needs is
/// hoisted out of the loop.
class BarrierPlacer {
 public:
  explicit BarrierPlacer(const Kernel& kernel) : layout_(lay_out_workgroup(kernel)) {}

  Summary place(Block& block) const {
    Summary summary;
    Block result;
    for (Statement& statement : block) {
      const Summary next = place(statement);
      if (conflict(summary.tail, next.head)) add_barrier(result, summary);
      summary.append(next);
      result.push_back(std::move(statement));
    }
    block = std::move(result);
    return summary;
  }

 private:
  static void add_barrier(Block& block, Summary& summary) {
    block.push_back(barrier());
    summary.append({.has_barrier = true});
  }

  Summary place(Statement& statement) const {
    if (statement.kind == StatementKind::barrier) return {.has_barrier = true};
    if (statement.kind == StatementKind::branch) {
      Summary either = place(statement.body);
      const Summary otherwise = place(statement.otherwise);
      either.head.add(otherwise.head);
      either.tail.add(otherwise.tail);
      either.has_barrier = either.has_barrier && otherwise.has_barrier;
      return either;
    }
    if (statement.kind == StatementKind::loop && statement.loop != LoopKind::thread) {
      const sym::Range iterations = statement.value.range();
      Summary body = place(statement.body);
      const bool repeats = statement.loop != LoopKind::task && iterations.max > 1;
      if (repeats && conflict(body.tail, body.head)) add_barrier(statement.body, body);
      body.has_barrier = body.has_barrier && iterations.min > 0;
      return body;
    }
    Accesses accesses;
    const auto collect = [&](const Statement& inner) {
      if (!inner.stored) return;
      if (inner.kind != StatementKind::let && layout_.word_offsets.contains(inner.buffer)) {
        (inner.kind == StatementKind::copy ? accesses.copies : accesses.writes)
            .insert(inner.buffer);
      }
      for (const tensor::Scalar& load : tensor::loads_in(inner.stored)) {
        if (layout_.word_offsets.contains(load->source)) accesses.reads.insert(load->source);
      }
    };
    collect(statement);
    visit(std::as_const(statement.body), collect);
    return {accesses, accesses};
  }

  bool conflict(const Accesses& before, const Accesses& after) const {
    return overlap(before.writes, after.reads) || overlap(before.writes, after.writes) ||
           overlap(before.reads, after.writes) || overlap(before.copies, after.writes) ||
           overlap(before.reads, after.copies) || overlap(before.writes, after.copies);
  }

  bool overlap(const std::set<int>& some, const std::set<int>& others) const {
    for (const int one : some) {
      for (const int other : others) {
        if (!lies_before(one, other) && !lies_before(other, one)) return true;
      }
    }
    return false;
  }

  bool lies_before(int first, int second) const {
    return sym::proves_nonnegative(layout_.word_offsets.at(second) -
                                   layout_.word_offsets.at(first) - layout_.word_counts.at(first));
  }

  WorkgroupLayout layout_;
};

}  // namespace

void place_barriers(Kernel& kernel) {
  if (kernel.threads > 1) BarrierPlacer(kernel).place(kernel.body);
}

}  // namespace anyshape::kernel
