#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "module/program.h"
#include "runtime/block_pool.h"
#include "runtime/device.h"
#include "runtime/output_pool.h"
#include "runtime/run_options.h"
#include "runtime/script.h"
#include "runtime/sizing.h"

namespace anyshape::runtime {

/// What a Plan refers to. All of it must outlive the Executor.
struct Resources {
  Device& device;
  Code& code;
  std::span<const module::KernelEntry> entries;
  std::span<const DeviceMemory> weights;
  std::span<const DeviceMemory> prepared;
  std::shared_ptr<Device> shared_device;  ///< `device` again, if runs may have Tensors.
};

/// Runs one Plan on a device. Any number of threads may call it at once.
class Executor {
 public:
  /// `memory_limit` bounds one run's arena, pooled buffers, scratch, copied inputs and outputs; 0
  /// is no limit.
  Executor(const module::Plan& plan, const module::Signature& signature, const Resources& resources,
           uint64_t memory_limit = 0);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// The outputs' bytes are writable, and no later run touches them.
  std::vector<Array> run(std::span<const Input> inputs, const RunOptions& options = {});

  /// Frees what is kept between runs.
  void release_memory();

  const Sizer& sizer() const { return sizer_; }

 private:
  struct Workspace;

  std::unique_ptr<Workspace> make_workspace() const;
  std::vector<Array> run_in(Workspace& workspace, std::span<const Input> inputs,
                            const RunOptions& options);
  void reserve_memory(Workspace& workspace, const SizedPlan& sized, const RunOptions& options,
                      Budget& budget) const;
  uint64_t place_inputs(Workspace& workspace, uint64_t next, const RunOptions& options,
                        Budget& budget) const;
  uint64_t place_output(Workspace& workspace, size_t output, size_t size, const RunOptions& options,
                        Bytes& bytes);
  void run_flat(Workspace& workspace, SizedPlan& sized, uint64_t next, const Setting& setting,
                std::span<Array> outputs);
  void run_steps(Workspace& workspace, Budget& budget, const Setting& setting,
                 std::span<Array> outputs);

  const module::Plan& plan_;
  Resources resources_;
  bool on_host_;
  uint64_t memory_limit_;
  Sizer sizer_;
  Script script_;
  std::vector<int> input_buffers_;
  std::vector<int> output_buffers_;  ///< Of each output.
  std::shared_ptr<OutputPool> output_pool_ = std::make_shared<OutputPool>();
  std::vector<std::unique_ptr<Workspace>> idle_;
  std::atomic<int64_t> runs_ = 0;  ///< Of a Plan with steps.
};

}  // namespace anyshape::runtime
