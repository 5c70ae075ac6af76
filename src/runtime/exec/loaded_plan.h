#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "module/program.h"
#include "runtime/devices/device.h"
#include "runtime/exec/compiled_plan.h"
#include "runtime/exec/sizing.h"
#include "runtime/memory/output_pool.h"

namespace anyshape::runtime {

/// What a Plan refers to.
struct Resources {
  Device& device;
  Code& code;
  std::span<const module::KernelEntry> entries;
  std::span<const DeviceMemory> weights;
  std::span<const DeviceMemory> prepared;
  std::shared_ptr<Device> shared_device;  ///< `device` again, if runs may have Tensors.
};

/// What all the runs of a Plan share.
struct LoadedPlan {
  /// All that the arguments refer to must outlive this.
  LoadedPlan(const module::Plan& plan, const module::Signature& signature,
             const Resources& resources);

  const module::Plan& plan;
  const Resources resources;
  const Sizer sizer;
  const CompiledPlan compiled;
  std::vector<int> input_buffers;
  std::vector<int> output_buffers;      ///< Of each output.
  std::vector<uint64_t> weight_starts;  ///< Of each buffer; 0 for one that is no weight.
  const std::shared_ptr<OutputPool> output_pool = std::make_shared<OutputPool>();
  std::atomic<int64_t> runs = 0;  ///< Of a Plan with steps.
  const bool needs_entropy;
};

}  // namespace anyshape::runtime
