#include "plan/lifetimes.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

namespace anyshape::plan {

using module::Address;
using module::Buffer;
using module::BufferKind;
using module::Step;
using module::StepKind;

namespace {

// A buffer's live range within a block: the first and last step that use it, directly or in their
// nested blocks.
struct LiveRange {
  size_t first = 0;
  size_t last = 0;
  int uses = 0;
};
using LiveRanges = std::map<int, LiveRange>;

class LifetimeAssigner {
 public:
  explicit LifetimeAssigner(module::Plan& plan) : plan_(plan) {}

  void run() {
    find_moves(plan_.steps);
    all_ = ranges_in(plan_.steps);
    std::vector<Step> unwritten_outputs;
    for (int position = 0; position < std::ssize(plan_.buffers); ++position) {
      if (plan_.buffers[position].kind != BufferKind::output || all_.contains(position)) continue;
      unwritten_outputs.push_back(allocation(position));
    }
    place(plan_.steps, true);
    std::ranges::move(unwritten_outputs, std::back_inserter(plan_.steps));
    const auto is_implied = [&](const Step& step) {
      return step.kind == StepKind::run ||
             (step.kind == StepKind::allocate &&
              plan_.buffers[step.to[0].buffer].kind == BufferKind::output);
    };
    if (std::ranges::all_of(plan_.steps, is_implied)) plan_.steps.clear();
  }

 private:
  void find_moves(const std::vector<Step>& block) {
    for (const Step& step : block) {
      for (const std::vector<Step>& inner : step.blocks) find_moves(inner);
      if (step.kind != StepKind::move) continue;
      for (const Address& to : step.to) move_targets_.insert(to.buffer);
      for (const Address& from : step.from) move_sources_.insert(from.buffer);
    }
  }

  void note_uses(const Step& step, size_t position, LiveRanges& ranges) const {
    const auto note = [&](const std::vector<Address>& addresses) {
      for (const Address& address : addresses) {
        LiveRange& range = ranges.try_emplace(address.buffer, LiveRange{position}).first->second;
        range.last = position;
        ++range.uses;
      }
    };
    note(step.from);
    note(step.to);
    for (int i = step.first; i < step.end; ++i) note(plan_.dispatches[i].addresses);
    for (const std::vector<Step>& block : step.blocks) {
      for (const Step& inner : block) note_uses(inner, position, ranges);
    }
  }

  LiveRanges ranges_in(const std::vector<Step>& block) const {
    LiveRanges ranges;
    for (size_t position = 0; position < block.size(); ++position) {
      note_uses(block[position], position, ranges);
    }
    return ranges;
  }

  Step allocation(int buffer) const {
    return {.kind = StepKind::allocate, .to = {{buffer}}, .values = {plan_.buffers[buffer].bytes}};
  }

  void find_arena_lifetimes(const Step& segment) {
    std::set<int> seen;
    for (int position = segment.first; position < segment.end; ++position) {
      for (const Address& address : plan_.dispatches[position].addresses) {
        Buffer& buffer = plan_.buffers[address.buffer];
        if (buffer.kind != BufferKind::arena) continue;
        if (seen.insert(address.buffer).second) buffer.first_use = position;
        buffer.last_use = position;
      }
    }
  }

  // Allocates and releases each buffer in the innermost block that contains all its uses.
  void place(std::vector<Step>& block, bool is_outermost) {
    const LiveRanges ranges = ranges_in(block);
    for (Step& step : block) {
      for (std::vector<Step>& inner : step.blocks) place(inner, false);
    }
    std::vector<std::vector<Step>> before(block.size());
    std::vector<std::vector<Step>> after(block.size());
    for (const auto& [position, range] : ranges) {
      Buffer& buffer = plan_.buffers[position];
      const bool is_output = buffer.kind == BufferKind::output;
      // An output is live out of the Plan, so it belongs to the outermost block unless its memory
      // is moved to another buffer.
      const bool is_at_home = is_output && !move_sources_.contains(position)
                                  ? is_outermost
                                  : range.uses == all_[position].uses;
      const bool is_given =
          !is_output && buffer.kind != BufferKind::arena && buffer.kind != BufferKind::pooled;
      if (is_given || !is_at_home || !placed_.insert(position).second) continue;
      const Step& last = block[range.last];
      if (!is_output && range.first == range.last && last.kind == StepKind::run) continue;
      if (!move_targets_.contains(position)) before[range.first].push_back(allocation(position));
      if (is_output) continue;
      buffer.kind = BufferKind::pooled;
      const bool is_moved_away =
          last.kind == StepKind::move &&
          std::ranges::find(last.to, position, &Address::buffer) == last.to.end();
      if (is_moved_away) continue;
      after[range.last].push_back({.kind = StepKind::release, .from = {{position}}});
    }
    std::vector<Step> steps;
    for (size_t position = 0; position < block.size(); ++position) {
      find_arena_lifetimes(block[position]);
      std::ranges::move(before[position], std::back_inserter(steps));
      steps.push_back(std::move(block[position]));
      std::ranges::move(after[position], std::back_inserter(steps));
    }
    block = std::move(steps);
  }

  module::Plan& plan_;
  std::set<int> move_targets_;  // Destinations of `move` steps.
  std::set<int> move_sources_;  // Their sources.
  LiveRanges all_;
  std::set<int> placed_;
};

}  // namespace

void assign_lifetimes(module::Plan& plan) { LifetimeAssigner(plan).run(); }

}  // namespace anyshape::plan
