#include "runtime/exec/plan_interpreter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/exec/cancel.h"
#include "runtime/exec/wrong_guess.h"
#include "runtime/text/routines.h"

namespace anyshape::runtime {

using module::StepKind;

namespace {

// The largest pooled block to reuse for `bytes`, so that a long-lived buffer does not hold one that
// is far too large.
size_t most_for(size_t bytes) {
  constexpr size_t small_block = size_t{64} << 10U;
  return 4 * bytes + small_block;
}

}  // namespace

PlanInterpreter::PlanInterpreter(const module::Plan& plan, const CompiledPlan& compiled,
                                 Device& device)
    : plan_(plan),
      compiled_(compiled),
      device_pool_(device),
      host_pool_(host_),
      memories_(plan.buffers.size()),
      sized_(compiled.segments.size()) {}

void PlanInterpreter::run(const Setting& setting, std::span<int64_t> symbol_values, Budget& budget,
                          const PlaceOutput& place_output) {
  setting_ = &setting;
  symbol_values_ = symbol_values;
  budget_ = &budget;
  place_output_ = &place_output;
  unfinished_commands_ = 1;  // The uploads of the inputs.
  try {
    run(compiled_.instructions);
  } catch (WrongGuess& error) {
    error.may_have_written = true;
    throw;
  }
  // Nothing takes a block before the next run, so the outputs stay where they are.
  for (int buffer = 0; buffer < std::ssize(memories_); ++buffer) release(buffer);
}

void PlanInterpreter::run(const std::vector<CompiledPlan::Instruction>& instructions) {
  for (const CompiledPlan::Instruction& instruction : instructions) run(instruction);
}

void PlanInterpreter::run(const CompiledPlan::Instruction& instruction) {
  const module::Step& step = *instruction.step;
  const Values values(instruction.formulas, symbol_values_, slots_);
  switch (step.kind) {
    case StepKind::run:
      return run(instruction.segment);
    case StepKind::allocate:
      return allocate(step.to[0].buffer, values.bytes(instruction.values[0]));
    case StepKind::grow:
      return grow(step.to[0].buffer, values.bytes(instruction.values[0]),
                  values.bytes(instruction.values[1]));
    case StepKind::release:
      return release(step.from[0].buffer);
    case StepKind::move:
      return move(step);
    case StepKind::transfer: {
      const int to = step.to[0].buffer;
      const int from = step.from[0].buffer;
      return copy(setting_->starts[to] + values[instruction.to_offset], is_on_device(to),
                  setting_->starts[from] + values[instruction.from_offset], is_on_device(from),
                  values.bytes(instruction.values[0]));
    }
    case StepKind::read:
      return read(instruction, values);
    case StepKind::assign:
      for (size_t i = 0; i < instruction.values.size(); ++i)
        bind(instruction, i, values[instruction.values[i]], values);
      return;
    case StepKind::check:
      return values.require(instruction.check);
    case StepKind::branch:
      return run(instruction.blocks[values[instruction.values[0]] >= 0 ? 0 : 1]);
    case StepKind::loop:
      return loop(instruction, values[instruction.values[0]]);
    case StepKind::host_call:
      return call_host(instruction, values);
  }
}

void PlanInterpreter::run(size_t segment_number) {
  const Segment& segment = compiled_.segments[segment_number];
  segment.formulas().select_used(symbol_values_, key_);
  SizedSegment& sized =
      sized_[segment_number].find(key_, [&](SizedSegment& entry, const SizedSegment* latest) {
        segment.size(symbol_values_, entry, latest);
      });
  const Device& device = setting_->device;
  const size_t scratch_bytes = device.is_host() ? device.threads() * sized.scratch_bytes : 0;
  const size_t bytes = sized.arena_bytes + scratch_bytes;
  budget_->charge(bytes);
  if (scratch_bytes > most_scratch_bytes_) {
    budget_->hold(scratch_bytes - std::exchange(most_scratch_bytes_, scratch_bytes));
  }
  DeviceMemory arena = take(device_pool_, sized.arena_bytes, SIZE_MAX);
  segment.launch(sized, arena.address, *setting_);
  device_pool_.give_back(std::move(arena));
  budget_->refund(bytes);
  unfinished_commands_ += sized.dispatches.size();
}

void PlanInterpreter::loop(const CompiledPlan::Instruction& instruction, int64_t limit) {
  // Bounds the queue's length in a loop that never waits for data on the host.
  constexpr size_t most_unfinished_commands = 1024;
  for (int64_t iteration = 0; iteration < limit; ++iteration) {
    stop_if_cancelled(setting_->options);
    if (unfinished_commands_ >= most_unfinished_commands) wait();
    symbol_values_[instruction.symbols[0]] = iteration;
    run(instruction.blocks[0]);
    if (Values(instruction.formulas, symbol_values_, slots_)[instruction.values[1]] < 0) return;
  }
}

void PlanInterpreter::bind(const CompiledPlan::Instruction& instruction, size_t position,
                           int64_t value, const Values& values) {
  values.require_in_range(instruction.step->symbols[position], value,
                          instruction.step->check.origin);
  symbol_values_[instruction.symbols[position]] = value;
}

void PlanInterpreter::read(const CompiledPlan::Instruction& instruction, const Values& values) {
  wait();
  const uint64_t start =
      setting_->starts[instruction.step->from[0].buffer] + values[instruction.from_offset];
  for (size_t i = 0; i < instruction.symbols.size(); ++i) {
    int64_t value = 0;
    std::memcpy(&value, host_pointer(start + i * sizeof value), sizeof value);
    // INT64_MIN is the bytecode's poison value. Models use it only for "as far back as possible",
    // as in Slice, where INT64_MIN + 1 means the same.
    bind(instruction, i, std::max(value, Bytecode::undefined + 1), values);
  }
}

void PlanInterpreter::call_host(const CompiledPlan::Instruction& instruction,
                                const Values& values) {
  const module::Step& step = *instruction.step;
  TextRun* text = setting_->options.text;
  if (text == nullptr) internal_error("a host call runs outside a Model");
  auto range = instruction.ranges.begin();
  const auto bytes_at = [&](const module::Address& address) {
    const int64_t first = values[*range++];
    const int64_t end = values[*range++];
    return std::span(host_pointer(setting_->starts[address.buffer] + first), end - first);
  };
  HostCall call{static_cast<module::HostRoutine>(step.values[0].offset())};
  for (const Bytecode::Slot slot : std::span(instruction.values).subspan(1)) {
    call.arguments.push_back(values[slot]);
  }
  for (const module::Address& operand : step.from) call.operands.emplace_back(bytes_at(operand));
  call.result = bytes_at(step.to[0]);

  wait();
  stop_if_cancelled(setting_->options);
  const size_t before = text->bytes();
  try {
    perform(call, *text);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", step.check.origin, error.what());
  }
  budget_->charge(text->bytes() - before);
}

bool PlanInterpreter::is_on_device(int buffer) const {
  return setting_->device.is_host() || plan_.buffers[buffer].space == MemorySpace::device;
}

DeviceMemory PlanInterpreter::take(BlockPool& pool, size_t least, size_t most) {
  if (DeviceMemory block = pool.reuse(least, most); block.owner != nullptr) return block;
  wait();
  return pool.allocate(least, *budget_);
}

void PlanInterpreter::set(int buffer, Memory memory) {
  release(buffer);
  setting_->starts[buffer] = memory.block.address;
  memories_[buffer] = std::move(memory);
}

void PlanInterpreter::allocate(int buffer, size_t bytes) {
  if (plan_.buffers[buffer].kind == module::BufferKind::output) {
    budget_->charge(bytes);
    budget_->hold(bytes);
    const uint64_t address = (*place_output_)(plan_.buffers[buffer], bytes);
    if (address != 0) return set(buffer, {{.address = address}});
  }
  budget_->charge(bytes);
  set(buffer, {take(pool_of(buffer), bytes, most_for(bytes)), bytes});
}

// Doubling keeps the bytes that are copied linear in the final size.
void PlanInterpreter::grow(int buffer, size_t bytes, size_t kept) {
  Memory& old = memories_[buffer];
  if (bytes <= old.block.size) {
    budget_->refund(old.bytes);
    budget_->charge(old.bytes = bytes);
    return;
  }
  budget_->charge(bytes);
  const size_t wanted = bytes + std::min<uint64_t>(bytes, budget_->left());
  Memory larger{take(pool_of(buffer), wanted, most_for(wanted)), bytes};
  copy(larger.block.address, is_on_device(buffer), old.block.address, is_on_device(buffer),
       std::min(kept, old.block.size));
  set(buffer, std::move(larger));
}

void PlanInterpreter::release(int buffer) {
  if (memories_[buffer].block.owner == nullptr) return;
  Memory memory = std::exchange(memories_[buffer], {});
  budget_->refund(memory.bytes);
  pool_of(buffer).give_back(std::move(memory.block));
}

void PlanInterpreter::move(const module::Step& step) {
  moving_.clear();
  for (const module::Address& from : step.from) {
    moving_.push_back(std::exchange(memories_[from.buffer], {}));
  }
  for (size_t i = 0; i < moving_.size(); ++i) set(step.to[i].buffer, std::move(moving_[i]));
}

// Waits for any command that uses host memory, so that the host may use that memory at any time.
void PlanInterpreter::copy(uint64_t to, bool to_device, uint64_t from, bool from_device,
                           size_t bytes) {
  if (bytes == 0) return;
  ++unfinished_commands_;
  if (to_device && from_device) return setting_->queue.copy(to, from, bytes);
  if (to_device) {
    setting_->queue.upload(to, host_pointer(from), bytes);
  } else if (from_device) {
    setting_->queue.download(host_pointer(to), from, bytes);
  } else {
    std::memcpy(host_pointer(to), host_pointer(from), bytes);
  }
  wait();
}

void PlanInterpreter::wait() {
  if (std::exchange(unfinished_commands_, 0) > 0) finish(setting_->queue, plan_);
}

}  // namespace anyshape::runtime
