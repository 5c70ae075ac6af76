#pragma once

#include <functional>
#include <vector>

#include "runtime/devices/cpu/device.h"
#include "runtime/exec/compiled_plan.h"
#include "runtime/exec/shape_cache.h"
#include "runtime/memory/block_pool.h"

namespace anyshape::runtime {

/// Interprets a CompiledPlan, for one run at a time, and keeps its pools and sized segments for the
/// next. It waits for the queue only where the host needs data, or the pool needs a new block.
class PlanInterpreter {
 public:
  /// The arguments must outlive this.
  PlanInterpreter(const module::Plan& plan, const CompiledPlan& compiled, Device& device);
  PlanInterpreter(const PlanInterpreter&) = delete;
  PlanInterpreter& operator=(const PlanInterpreter&) = delete;

  /// Gives an output its final memory, and the address at which kernels may write that; or 0 if
  /// they cannot.
  using PlaceOutput = std::function<uint64_t(const module::Buffer& buffer, size_t bytes)>;

  /// Commands may be unfinished afterwards, and `setting.starts` says where the outputs are. After
  /// an exception this can only be destroyed, once the queue has been.
  void run(const Setting& setting, std::span<int64_t> symbol_values, Budget& budget,
           const PlaceOutput& place_output);

  /// Between runs: its pools, and the scratch that its segments have made the queue take.
  size_t held_bytes() const {
    return device_pool_.held_bytes() + host_pool_.held_bytes() + most_scratch_bytes_;
  }

 private:
  struct Memory {
    DeviceMemory block;
    size_t bytes = 0;  ///< What it counts for in the budget.
  };

  void run(const std::vector<CompiledPlan::Instruction>& instructions);
  void run(const CompiledPlan::Instruction& instruction);
  void run(size_t segment);
  void loop(const CompiledPlan::Instruction& instruction, int64_t limit);
  void bind(const CompiledPlan::Instruction& instruction, size_t position, int64_t value,
            const Values& values);
  void read(const CompiledPlan::Instruction& instruction, const Values& values);
  void call_host(const CompiledPlan::Instruction& instruction, const Values& values);

  bool is_on_device(int buffer) const;
  BlockPool& pool_of(int buffer) { return is_on_device(buffer) ? device_pool_ : host_pool_; }
  DeviceMemory take(BlockPool& pool, size_t least, size_t most);
  void set(int buffer, Memory memory);
  void allocate(int buffer, size_t bytes);
  void grow(int buffer, size_t bytes, size_t kept);
  void release(int buffer);
  void move(const module::Step& step);
  void copy(uint64_t to, bool to_device, uint64_t from, bool from_device, size_t bytes);
  void wait();

  const module::Plan& plan_;
  const CompiledPlan& compiled_;
  cpu::Host host_;
  BlockPool device_pool_;
  BlockPool host_pool_;
  std::vector<Memory> memories_;  // Of each buffer.
  std::vector<ShapeCache<SizedSegment>> sized_;
  size_t most_scratch_bytes_ = 0;

  // Of the run in flight.
  const Setting* setting_ = nullptr;
  std::span<int64_t> symbol_values_;
  Budget* budget_ = nullptr;
  const PlaceOutput* place_output_ = nullptr;
  size_t unfinished_commands_ = 0;

  // Room to work in.
  std::vector<int64_t> slots_;
  std::vector<int64_t> key_;
  std::vector<Memory> moving_;
};

}  // namespace anyshape::runtime
