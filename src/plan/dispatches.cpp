#include "plan/dispatches.h"

#include "base/parallel.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"
#include "tensor/text/text.h"

namespace anyshape::plan {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// The group's IR text without origins and copy reasons, so that equal groups have equal keys.
std::string text_of_work(const Function& group) {
  Function bare{group.ops, group.outputs};
  for (Op& op : bare.ops) {
    op.origins.clear();
    op.copy_reason.clear();
  }
  return tensor::to_string(bare);
}

}  // namespace

bool Dispatcher::reaches(const module::Address& address) const {
  // On a CPU, `device` memory is host memory.
  const MemorySpace space = plan_.buffers[address.buffer].space;
  return space == space_ || space == MemorySpace::device;
}

void Dispatcher::generate_ahead(const std::vector<graph::Group>& groups) {
  std::vector<std::pair<const Function*, GroupKernels*>> jobs;
  for (const graph::Group& group : groups) {
    std::string text = text_of_work(group.function);
    if (lowered_.contains(text)) continue;
    const auto [entry, is_new] = generated_.try_emplace(std::move(text));
    if (is_new) jobs.emplace_back(&group.function, &entry->second);
  }
  run_in_parallel(jobs.size(), [&](size_t i) {
    *jobs[i].second = generate_kernels(*jobs[i].first, scheduler_);
  });
}

void Dispatcher::add_group(const Function& group, std::vector<module::Address> places) {
  Op all;
  for (Value value = group.size(); value-- > 0;) {
    tensor::add_origins(all, group[value]);
    if (all.copy_reason.empty()) all.copy_reason = group[value].copy_reason;
  }
  if (all.copy_reason.empty()) all.copy_reason = "no kernel before or after it can do its indexing";
  const auto [entry, is_new] = lowered_.try_emplace(text_of_work(group));
  if (is_new) {
    auto ahead = generated_.extract(entry->first);
    entry->second = lower_group(
        group, ahead ? std::move(ahead.mapped()) : generate_kernels(group, scheduler_), resources_);
  }

  const size_t first = plan_.dispatches.size();
  PlacedGroup placed{group, {}, first, first + entry->second.launches.size()};
  for (const module::Address& place : places) placed.buffers.push_back(place.buffer);
  resources_.add_group(std::move(placed));

  for (const sym::Expr& bytes : entry->second.scratch_bytes) {
    places.push_back({.buffer = static_cast<int>(plan_.buffers.size()), .end_byte = bytes});
    plan_.buffers.push_back({.bytes = bytes, .space = space_});
  }
  for (const LoweredGroup::Launch& launch : entry->second.launches) {
    module::Dispatch& dispatch = plan_.dispatches.emplace_back(launch.dispatch);
    dispatch.origins = all.origins;
    if (dispatch.is_copy) dispatch.copy_reason = all.copy_reason;
    for (const lower::Operand& operand : launch.operands) {
      module::Address& address = dispatch.addresses.emplace_back(places.at(operand.memory));
      address.byte_offset += operand.byte_offset;
      address.is_written = operand.is_written;
    }
  }
}

Function copy_group(const Op& source, const Op& target) {
  Function group;
  Op input = tensor::input_op("in0", source.type, source.shape);
  input.strides = tensor::strides_of(source);
  Op copy = tensor::copy_op(group, group.add(std::move(input)));
  copy.strides = tensor::strides_of(target);
  copy.origins = target.origins;
  copy.copy_reason = target.copy_reason;
  group.outputs = {{"out", group.add(std::move(copy))}};
  return group;
}

}  // namespace anyshape::plan
