#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/exec/loaded_plan.h"
#include "runtime/exec/plan_interpreter.h"
#include "runtime/exec/shape_cache.h"
#include "runtime/memory/memory_limit.h"
#include "runtime/memory/tensor_placer.h"

namespace anyshape::runtime {

/// The bytes of a run that the sizes of its inputs decide, other than its outputs.
struct Footprint {
  /// The arena; then, unless the device is the host, its copies of the inputs and outputs.
  size_t device = 0;
  size_t row_major_inputs = 0;  ///< On the host.
  size_t scratch = 0;           ///< In the queue.

  size_t total() const { return device + row_major_inputs + scratch; }
};

/// All that one run in flight writes, other than its outputs. The next run uses it again.
struct Workspace {
  /// A GPU's run can be so short that sizing it again would show, so more shapes are remembered.
  explicit Workspace(const Device& device)
      : shapes(device.is_host(), device.is_host() ? ShapeCache<SizedPlan>::few : 64) {}

  std::vector<const Input*> inputs;
  std::vector<uint64_t> input_addresses;
  std::vector<uint64_t> starts;  ///< Of each buffer.
  std::vector<int64_t> symbol_values;
  ShapeCache<SizedPlan> shapes;
  SizedPlan final_sizes;  ///< Of the outputs of a Plan with steps.

  Footprint largest;  ///< Of each part, in any run so far.
  DeviceMemory memory;
  DeviceMemory row_major_inputs;
  std::optional<PlanInterpreter>
      interpreter;                      ///< For a Plan with steps, which has its arenas here.
  std::optional<TensorPlacer> tensors;  ///< During a run that has any.
  std::unique_ptr<Queue> queue;         ///< Last, so that its commands end before the memory goes.

  uint64_t held_bytes() const {
    return largest.total() + (interpreter ? interpreter->held_bytes() : 0);
  }
};

/// With `alone`, it waits for the whole of the memory limit, and so never throws Crowded. After an
/// exception, `workspace` can only be destroyed.
std::vector<Array> run_once(LoadedPlan& plan, Workspace& workspace, std::span<const Input> inputs,
                            const RunOptions& options, Budget& budget, bool alone);

}  // namespace anyshape::runtime
