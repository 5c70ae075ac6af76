#include "plan/build.h"

#include "bufferize/bufferize.h"
#include "kernel/text.h"
#include "plan/lifetimes.h"
#include "plan/steps.h"

namespace anyshape::plan {

using tensor::Function;
using tensor::Value;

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
                        Resources& resources, const bufferize::Options& options) {
  module::Plan plan{.checks = function.checks};
  for (const Value input : function.inputs()) {
    if (std::ssize(plan.inputs) == model_inputs) break;
    plan.inputs.push_back({function[input].name, function[input].type, function[input].shape});
  }
  for (const tensor::Output& output : function.outputs) {
    plan.outputs.push_back(
        {output.name, function[output.value].type, function[output.value].shape});
  }

  const bufferize::Bufferized memory = bufferize::bufferize(function, options);
  plan.buffers = memory.buffers;
  for (module::Buffer& buffer : plan.buffers) {
    if (buffer.kind == module::BufferKind::weight) {
      buffer.index = resources.add_weight(memory.weights[buffer.index]);
    } else if (buffer.kind == module::BufferKind::input && buffer.index >= model_inputs) {
      buffer.kind = module::BufferKind::prepared;
      buffer.index -= model_inputs;
    }
  }
  add_steps(plan, memory, options.default_space.value_or(MemorySpace::host), scheduler, resources);
  assign_lifetimes(plan);
  return plan;
}

}  // namespace anyshape::plan
