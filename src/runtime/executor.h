#pragma once

#include <memory>
#include <span>
#include <vector>

#include "module/program.h"
#include "runtime/device.h"
#include "runtime/output_pool.h"
#include "runtime/run_options.h"
#include "runtime/sizing.h"

namespace anyshape::runtime {

/// What a Plan refers to. All of it must outlive the Executor.
struct Resources {
  Device& device;
  Code& code;
  std::span<const module::KernelEntry> entries;
  std::span<const DeviceMemory> weights;
  std::span<const DeviceMemory> prepared;
};

/// Runs one Plan on a device. Any number of threads may call it at once.
class Executor {
 public:
  /// `memory_limit` bounds one run's arena, scratch, copied inputs and outputs; 0 is no limit.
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
  struct Shaped;
  /// An address that a dispatch takes.
  struct Link {
    module::BufferKind kind;
    int index;
    size_t address;  ///< Into SizedPlan::addresses.
    size_t place;    ///< Into SizedPlan::arguments.
  };

  std::vector<Array> run_in(Workspace& workspace, std::span<const Input> inputs,
                            const RunOptions& options);
  Shaped& shaped_for(Workspace& workspace) const;
  void reserve_memory(Workspace& workspace, const SizedPlan& sized,
                      const RunOptions& options) const;
  std::vector<Array> make_outputs(const SizedPlan& sized, const RunOptions& options);
  void place_ports(Workspace& workspace, const SizedPlan& sized, std::span<const Array> outputs,
                   const RunOptions& options) const;
  void fill_addresses(Shaped& shaped, const Workspace& workspace) const;
  void launch_all(const Shaped& shaped, Queue& queue) const;

  const module::Plan& plan_;
  Resources resources_;
  bool on_host_;
  uint64_t memory_limit_;
  Sizer sizer_;
  std::vector<Link> port_links_;  ///< To inputs and outputs, which move on every run.
  std::vector<Link> lasting_links_;
  std::shared_ptr<OutputPool> output_pool_ = std::make_shared<OutputPool>();
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace anyshape::runtime
