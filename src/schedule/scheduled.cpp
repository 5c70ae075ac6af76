#include "schedule/scheduled.h"

#include <map>
#include <numeric>

#include "tensor/groups.h"

namespace anyshape::schedule {
namespace {

std::vector<int> in_order(int count) {
  std::vector<int> memories(count);
  std::iota(memories.begin(), memories.end(), 0);
  return memories;
}

}  // namespace

Scheduled::Scheduled(const tensor::Function& group)
    : arguments(static_cast<int>(group.inputs().size() + tensor::results_of(group).size())) {}

Scheduled::Scheduled(std::string name, Schedule schedule) : Scheduled(schedule.group()) {
  family = std::move(name);
  parts.push_back({std::move(schedule), in_order(arguments)});
}

void Scheduled::add(Scheduled other, const Condition& condition) {
  add(std::move(other), condition, in_order(arguments));
}

void Scheduled::add(Scheduled other, const Condition& condition, std::vector<int> memories) {
  if (family.empty()) family = std::move(other.family);
  for (Part& part : other.parts) part.condition = condition && part.condition;
  std::erase_if(other.parts, [](const Part& part) { return part.condition.is_never(); });

  std::vector<bool> is_used(other.arguments + other.scratch.size());
  for (const Part& part : other.parts) {
    for (const int memory : part.memories) is_used[memory] = true;
  }
  for (const ScratchBlock& block : other.scratch) {
    const int place = arguments + static_cast<int>(scratch.size());
    if (is_used[memories.size()]) scratch.push_back({block.bytes, condition && block.condition});
    memories.push_back(place);
  }
  for (Part& part : other.parts) {
    for (int& memory : part.memories) memory = memories[memory];
    parts.push_back(std::move(part));
  }
}

Scheduled named(std::string family, Scheduled scheduled) {
  scheduled.family = std::move(family);
  return scheduled;
}

Scheduled in_sequence(const tensor::Function& group, std::vector<graph::Group> pieces,
                      const std::function<Scheduled(tensor::Function, bool)>& schedule_piece) {
  Scheduled whole(group);
  std::map<tensor::Value, int> memory_of;
  int next_argument = 0;
  for (const tensor::Value input : group.inputs()) memory_of[input] = next_argument++;
  for (const tensor::Value result : tensor::results_of(group)) memory_of[result] = next_argument++;

  for (graph::Group& piece : pieces) {
    const bool is_last = &piece == &pieces.back();
    std::vector<tensor::Value> results = piece.also_stored;
    results.push_back(piece.result);
    for (const tensor::Value result : results) {
      if (memory_of.contains(result)) continue;
      memory_of[result] = whole.arguments + static_cast<int>(whole.scratch.size());
      whole.scratch.push_back({sym::product(group[result].shape) * size_of(group[result].type)});
    }
    const sym::Expr elements = sym::product(piece.function.ops.back().shape);
    // A kernel takes each axis of its result to have an iteration.
    const Condition has_elements = Condition::at_least(elements, 1);
    if (has_elements.is_never()) continue;
    std::vector<int> memories;
    memories.reserve(piece.operands.size() + results.size());
    for (const tensor::Value operand : piece.operands) memories.push_back(memory_of.at(operand));
    for (const tensor::Value result : results) memories.push_back(memory_of.at(result));
    whole.add(schedule_piece(std::move(piece.function), is_last), has_elements,
              std::move(memories));
  }
  return whole;
}

}  // namespace anyshape::schedule
