#include "runtime/exec/executor.h"

#include <algorithm>

#include "runtime/exec/run.h"

namespace anyshape::runtime {
namespace {

bool is_the_callers(const Destination& destination) {
  return destination.tensor != nullptr ? destination.tensor->device != nullptr
                                       : destination.data != nullptr;
}

}  // namespace

Executor::Executor(const module::Plan& plan, const module::Signature& signature,
                   const Resources& resources, std::shared_ptr<MemoryLimit> limit)
    : plan_(plan, signature, resources),
      limit_(limit == nullptr ? std::make_shared<MemoryLimit>() : std::move(limit)) {}

Executor::~Executor() { limit_->release(this); }

// A Plan with steps learns how much memory it needs only as it runs. If other runs hold that
// memory, the run restarts with the whole limit to itself. One that writes to the caller's memory
// takes the whole limit at once, since by the time of a restart it might have overwritten its
// inputs.
std::vector<Array> Executor::run(std::span<const Input> inputs, const RunOptions& options) {
  if (!plan_.plan.steps.empty() && std::ranges::any_of(options.destinations, is_the_callers)) {
    return attempt(inputs, options, true);
  }
  try {
    return attempt(inputs, options, false);
  } catch (const Crowded&) {
    return attempt(inputs, options, true);
  }
}

std::vector<Array> Executor::attempt(std::span<const Input> inputs, const RunOptions& options,
                                     bool alone) {
  Budget budget(*limit_);
  // If the run fails, its workspace is dropped.
  auto workspace = std::static_pointer_cast<Workspace>(budget.take_kept(this));
  if (workspace == nullptr) workspace = std::make_shared<Workspace>(plan_.resources.device);
  std::vector<Array> outputs = run_once(plan_, *workspace, inputs, options, budget, alone);
  const uint64_t bytes = workspace->held_bytes();
  budget.keep(this, std::move(workspace), bytes);
  return outputs;
}

void Executor::release_memory() {
  plan_.output_pool->keep_at_most(0);
  limit_->release(this);
  plan_.resources.device.release_memory();
}

}  // namespace anyshape::runtime
