#include "plan/build.h"

#include <algorithm>

#include "bufferize/bufferize.h"
#include "graph/access.h"
#include "kernel/text.h"
#include "lower/lower.h"
#include "tensor/rewrite.h"
#include "tensor/text.h"

namespace anyshape::plan {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

int count_arithmetic(const Op& op) {
  int count = op.reducer == tensor::Reducer::none ? 0 : 1;
  int choices = 1;
  tensor::visit(op.body, [&](const tensor::Scalar& node) {
    if (node->op == tensor::ScalarOp::choose) choices = static_cast<int>(node->operands.size());
    if (node->op > tensor::ScalarOp::bitcast && node->op < tensor::ScalarOp::choose) ++count;
  });
  return (count + choices - 1) / choices;
}

// What reports show, and what the thread pool goes by.
void describe_work(const Function& group, module::Dispatch& dispatch) {
  dispatch.is_copy = true;
  for (Value value = group.size(); value-- > 0;) {
    const Op& op = group[value];
    if (op.kind != tensor::OpKind::compute) continue;
    const sym::Expr steps = sym::product(op.shape) * sym::product(op.reduction);
    dispatch.operations += steps * count_arithmetic(op);
    dispatch.is_copy = dispatch.is_copy && graph::is_index_map(op) && op.vector_axis < 0;
    for (const Value operand : op.operands) {
      if (group[operand].kind != tensor::OpKind::input) continue;
      dispatch.bytes_read +=
          sym::min(sym::product(group[operand].shape), steps) * size_of(group[operand].type);
    }
  }
  dispatch.bytes_written = sym::product(group.ops.back().shape) * size_of(group.ops.back().type);
}

// What a group computes, without where it came from.
std::string text_of_work(const Function& group) {
  Function bare{group.ops, group.outputs};
  for (Op& op : bare.ops) op.origins.clear();
  return tensor::to_string(bare);
}

// All of a dispatch but its addresses and origins.
module::Dispatch lower_group(const Function& group, const Scheduler& scheduler,
                             Resources& resources) {
  module::Dispatch dispatch;
  describe_work(group, dispatch);
  lower::Recipe recipe = scheduler(group);
  lower::Launch& launch = recipe.launches.at(0);
  lower::Lowered lowered = lower::finish(std::move(launch.kernel), launch.parameters);
  dispatch.family = recipe.family;
  dispatch.kernel = resources.add_kernel(std::move(lowered.kernel));
  dispatch.scalars = std::move(lowered.arguments.scalars);
  // With no result there is no task, so a kernel may take each axis of its result to have a turn.
  dispatch.tasks = sym::select(dispatch.bytes_written - 1, lowered.tasks, 0);
  dispatch.scratch_bytes = lowered.scratch_bytes;
  for (const int site : lowered.arguments.index_sites) {
    dispatch.index_origins.push_back(group.index_sites.at(site));
  }
  return dispatch;
}

module::Dispatch placed(module::Dispatch dispatch, const graph::Group& group,
                        const bufferize::Bufferized& memory) {
  for (const Value operand : group.operands) {
    dispatch.addresses.push_back(memory.addresses[operand]);
  }
  dispatch.addresses.push_back(memory.addresses[group.result]);
  Op all;
  for (Value value = group.function.size(); value-- > 0;)
    tensor::add_origins(all, group.function[value]);
  dispatch.origins = std::move(all.origins);
  return dispatch;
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
                        Resources& resources) {
  module::Plan plan{.checks = function.checks};
  for (const Value input : function.inputs()) {
    if (std::ssize(plan.inputs) == model_inputs) break;
    plan.inputs.push_back({function[input].name, function[input].type, function[input].shape});
  }
  for (const tensor::Output& output : function.outputs) {
    plan.outputs.push_back(
        {output.name, function[output.value].type, function[output.value].shape});
  }

  const bufferize::Bufferized memory = bufferize::bufferize(function);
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
  std::map<std::string, module::Dispatch> lowered;
  for (const graph::Group& group : graph::extract_groups(function)) {
    const auto [entry, is_new] = lowered.try_emplace(text_of_work(group.function));
    if (is_new) entry->second = lower_group(group.function, scheduler, resources);
    plan.dispatches.push_back(placed(entry->second, group, memory));
  }
  return plan;
}

}  // namespace anyshape::plan
