#include "ptx/warp.h"

#include <fmt/core.h>

#include <algorithm>

namespace anyshape::ptx {
namespace {

using Kind = Instruction::Kind;

constexpr Row lane_bits = [] {
  Row row{};
  for (int lane = 0; lane < warp_lanes; ++lane) row[lane] = Mask{1} << lane;
  return row;
}();

void blend(Row& __restrict to, const Row& __restrict from, Mask mask) {
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const uint32_t chosen = (mask & lane_bits[lane]) != 0 ? UINT32_MAX : 0;
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

}  // namespace

Warp::Warp(const Kernel& kernel, Memory& memory, uint32_t index)
    : kernel_(kernel), memory_(memory), index_(index) {
  Row junk;
  junk.fill(UINT32_MAX);
  rows_.assign(std::max(kernel.rows, 1U), junk);
  for (const auto& [where, bits] : kernel.constants) {
    for (int lane = 0; lane < warp_lanes; ++lane) set(where, lane, bits);
  }
}

void Warp::start(Mask lanes) {
  living_ = lanes;
  counters_.fill(0);
  for (PendingCopies& pending : pending_copies_) pending.copies.clear();
}

void Warp::compute(const Instruction& instruction, Mask mask) {
  Row* rows = rows_.data();
  Row* result = rows + instruction.result.row;
  const auto [a, b, c, d] = instruction.operands;
  if (mask == living_) return instruction.compute(result, rows + a, rows + b, rows + c, rows + d);
  std::array<Row, 2> all;
  instruction.compute(all.data(), rows + a, rows + b, rows + c, rows + d);
  blend(result[0], all[0], mask);
  if (instruction.result.is_wide()) blend(result[1], all[1], mask);
}

Mask Warp::guarded(const Instruction& instruction, Mask lanes) const {
  if (instruction.guard.bytes == 0) return lanes;
  const Row& guard = rows_[instruction.guard.row];
  Mask holds = 0;
  for (int lane = 0; lane < warp_lanes; ++lane) holds |= -(guard[lane] & 1) & lane_bits[lane];
  return lanes & (instruction.is_guard_negated ? ~holds : holds);
}

void Warp::move(Mask lanes, uint32_t counter) {
  for_each_lane(lanes, [&](int lane) { counters_[lane] = counter; });
}

void Warp::resume(Mask lanes) {
  for_each_lane(lanes, [&](int lane) { ++counters_[lane]; });
  at_meeting_ &= ~lanes;
  at_barrier_ &= ~lanes;
}

// Returns when the lanes part or wait, or are no longer behind all others.
void Warp::run_together(uint32_t counter, Mask lanes, uint32_t next_other) {
  const Instruction* instructions = kernel_.instructions.data();
  while (counter < next_other) {
    const Instruction& instruction = instructions[counter++];
    const Mask mask = guarded(instruction, lanes);
    if (mask == 0) continue;
    if (instruction.kind == Kind::compute) {
      compute(instruction, mask);
    } else if (instruction.kind == Kind::action ||
               (instruction.kind == Kind::aligned && mask == all_lanes)) {
      line_ = instruction.line;
      kernel_.details[instruction.details].action(*this, mask);
    } else if (instruction.kind == Kind::branch && mask == lanes) {
      counter = instruction.target;
    } else {
      move(lanes & ~mask, counter);
      move(mask, instruction.kind == Kind::branch ? instruction.target : counter - 1);
      if (instruction.kind == Kind::exit) living_ &= ~mask;
      if (instruction.kind == Kind::barrier) at_barrier_ |= mask;
      if (instruction.kind == Kind::aligned || instruction.kind == Kind::collective) {
        at_meeting_ |= mask;
      }
      return;
    }
  }
  move(lanes, counter);
}

void Warp::run() {
  for (;;) {
    if ((living_ & ~at_meeting_ & ~at_barrier_) == 0) complete_meetings();
    const Mask ready = living_ & ~at_meeting_ & ~at_barrier_;
    if (ready == 0) break;
    uint32_t lowest = UINT32_MAX;
    for_each_lane(ready, [&](int lane) { lowest = std::min(lowest, counters_[lane]); });
    Mask lanes = 0;
    uint32_t next_other = UINT32_MAX;
    for_each_lane(ready, [&](int lane) {
      if (counters_[lane] == lowest) {
        lanes |= lane_bits[lane];
      } else {
        next_other = std::min(next_other, counters_[lane]);
      }
    });
    run_together(lowest, lanes, next_other);
  }
  if (at_meeting_ == 0) return;
  const int lane = std::countr_zero(at_meeting_);
  line_ = instruction_of(lane).line;
  throw Fault{site(lane), fmt::format("deadlock: the lanes {:#010x} of its warp never arrive",
                                      awaited_by(lane) & ~arrived_for(lane))};
}

Mask Warp::awaited_by(int lane) const {
  const Instruction& instruction = instruction_of(lane);
  if (instruction.kind == Kind::aligned) return all_lanes;
  return get(kernel_.details[instruction.details].members, lane) & living_;
}

Mask Warp::arrived_for(int lane) const {
  const Instruction& own = instruction_of(lane);
  const Instruction::Details& details = kernel_.details[own.details];
  Mask arrived = 0;
  for_each_lane(at_meeting_, [&](int other) {
    const Instruction& theirs = instruction_of(other);
    const Instruction::Details& their_details = kernel_.details[theirs.details];
    const bool is_here = &theirs == &own;
    const bool is_alike = own.kind == Kind::aligned
                              ? is_here
                              : (is_here || their_details.opcode == details.opcode) &&
                                    get(their_details.members, other) == get(details.members, lane);
    if (is_alike) arrived |= lane_bits[other];
  });
  return arrived;
}

void Warp::complete_meetings() {
  for (Mask left = at_meeting_; left != 0;) {
    const int lane = std::countr_zero(left);
    const Instruction& instruction = instruction_of(lane);
    const Mask awaited = awaited_by(lane);
    const Mask arrived = arrived_for(lane);
    left &= ~arrived;
    line_ = instruction.line;
    if (const Mask outside = arrived & ~awaited; outside != 0) {
      line_ = instruction_of(std::countr_zero(outside)).line;
      throw Fault{site(std::countr_zero(outside)), "the thread is not in its own member mask"};
    }
    if (arrived != awaited) continue;
    if (instruction.kind == Kind::aligned) {
      kernel_.details[instruction.details].action(*this, arrived);
    } else {
      exchange(arrived);
    }
    resume(arrived);
  }
}

// Each lane has the operands and results of the instruction at which it waits.
void Warp::exchange(Mask members) {
  Exchange exchange{.members = members};
  for_each_lane(members, [&](int lane) {
    const Instruction::Details& details = kernel_.details[instruction_of(lane).details];
    for (size_t i = 0; i < details.operands.size(); ++i) {
      exchange.operands[i][lane] = get(details.operands[i], lane);
    }
  });
  kernel_.details[instruction_of(std::countr_zero(members)).details].exchange(*this, exchange);
  for_each_lane(members, [&](int lane) {
    const Instruction& instruction = instruction_of(lane);
    const Register predicate = kernel_.details[instruction.details].predicate;
    if (instruction.result.bytes != 0) set(instruction.result, lane, exchange.results[lane]);
    if (predicate.bytes != 0) set(predicate, lane, exchange.predicates >> lane & 1);
  });
}

}  // namespace anyshape::ptx
