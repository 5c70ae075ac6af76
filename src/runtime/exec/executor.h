#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/exec/loaded_plan.h"
#include "runtime/memory/memory_limit.h"

namespace anyshape::runtime {

/// Runs one Plan on a device. Any number of threads may call it at once.
class Executor {
 public:
  /// `limit` bounds the arenas, pooled buffers, scratch, copied inputs and outputs of all the runs
  /// in flight and all that is kept between runs. Executors may share one. Null is no limit.
  Executor(const module::Plan& plan, const module::Signature& signature, const Resources& resources,
           std::shared_ptr<MemoryLimit> limit = nullptr);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// The outputs' bytes are writable, and no later run touches them. A run that fits the limit by
  /// itself waits until it fits beside the others.
  std::vector<Array> run(std::span<const Input> inputs, const RunOptions& options = {});

  /// Frees what is kept between runs.
  void release_memory();

  const Sizer& sizer() const { return plan_.sizer; }

 private:
  std::vector<Array> attempt(std::span<const Input> inputs, const RunOptions& options, bool alone);

  LoadedPlan plan_;
  std::shared_ptr<MemoryLimit> limit_;
};

}  // namespace anyshape::runtime
