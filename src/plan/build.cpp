#include "plan/build.h"

#include <algorithm>

#include "bufferize/bufferize.h"
#include "kernel/text.h"
#include "plan/group.h"
#include "tensor/rewrite.h"
#include "tensor/text.h"

namespace anyshape::plan {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// What a group computes, without where it came from.
std::string text_of_work(const Function& group) {
  Function bare{group.ops, group.outputs};
  for (Op& op : bare.ops) op.origins.clear();
  return tensor::to_string(bare);
}

void add_dispatches(const LoweredGroup& lowered, const graph::Group& group,
                    const bufferize::Bufferized& memory, MemorySpace space, module::Plan& plan) {
  std::vector<module::Address> places;
  places.reserve(group.operands.size() + 1 + lowered.scratch_bytes.size());
  for (const Value operand : group.operands) places.push_back(memory.addresses[operand]);
  places.push_back(memory.addresses[group.result]);
  for (const sym::Expr& bytes : lowered.scratch_bytes) {
    places.push_back({.buffer = static_cast<int>(plan.buffers.size()), .end_byte = bytes});
    plan.buffers.push_back({.bytes = bytes, .space = space});
  }
  Op all;
  for (Value value = group.function.size(); value-- > 0;) {
    tensor::add_origins(all, group.function[value]);
  }
  for (const LoweredGroup::Launch& launch : lowered.launches) {
    module::Dispatch& dispatch = plan.dispatches.emplace_back(launch.dispatch);
    dispatch.origins = all.origins;
    for (const lower::Operand& operand : launch.operands) {
      module::Address& address = dispatch.addresses.emplace_back(places.at(operand.memory));
      address.byte_offset += operand.byte_offset;
      address.is_written = operand.is_written;
    }
  }
}

void find_lifetimes(module::Plan& plan) {
  std::vector<bool> touched(plan.buffers.size());
  for (int position = 0; position < std::ssize(plan.dispatches); ++position) {
    for (const module::Address& address : plan.dispatches[position].addresses) {
      module::Buffer& buffer = plan.buffers[address.buffer];
      if (!touched[address.buffer]) buffer.first_use = position;
      buffer.last_use = position;
      touched[address.buffer] = true;
    }
  }
}

}  // namespace

int Resources::add_kernel(kernel::Kernel kernel) {
  const auto [entry, is_new] =
      kernel_numbers_.emplace(kernel::to_string(kernel), static_cast<int>(kernels_.size()));
  if (is_new) {
    kernel.name = "kernel" + std::to_string(entry->second);
    kernels_.push_back(std::move(kernel));
  }
  return entry->second;
}

int Resources::add_weight(const Bytes& weight) {
  const auto [entry, is_new] = weight_numbers_.emplace(std::pair(weight.data, weight.size),
                                                       static_cast<int>(weights_.size()));
  if (is_new) weights_.push_back(weight);
  return entry->second;
}

module::Plan build_plan(const Function& function, int model_inputs, const Scheduler& scheduler,
                        Resources& resources, MemorySpace space) {
  module::Plan plan{.checks = function.checks};
  for (const Value input : function.inputs()) {
    if (std::ssize(plan.inputs) == model_inputs) break;
    plan.inputs.push_back({function[input].name, function[input].type, function[input].shape});
  }
  for (const tensor::Output& output : function.outputs) {
    plan.outputs.push_back(
        {output.name, function[output.value].type, function[output.value].shape});
  }

  const bufferize::Bufferized memory = bufferize::bufferize(function, space);
  plan.buffers = memory.buffers;
  for (module::Buffer& buffer : plan.buffers) {
    if (buffer.kind == module::BufferKind::weight) {
      buffer.index = resources.add_weight(memory.weights[buffer.index]);
    } else if (buffer.kind == module::BufferKind::input && buffer.index >= model_inputs) {
      buffer.kind = module::BufferKind::prepared;
      buffer.index -= model_inputs;
    }
  }
  // A model's layers repeat, and each different one is scheduled and lowered once.
  std::map<std::string, LoweredGroup> lowered;
  for (const graph::Group& group : graph::extract_groups(function)) {
    const auto [entry, is_new] = lowered.try_emplace(text_of_work(group.function));
    if (is_new) entry->second = lower_group(group.function, scheduler, resources);
    add_dispatches(entry->second, group, memory, space, plan);
  }
  find_lifetimes(plan);
  return plan;
}

}  // namespace anyshape::plan
