#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "module/arguments.h"

namespace anyshape::runtime::cpu {

struct Step {
  module::CpuKernel kernel = nullptr;
  const void* arguments = nullptr;
  int64_t tasks = 0;
  bool shared = false;  ///< Otherwise the caller's thread runs all of its tasks.
};

/// The dispatches of one run, and how they went. It ends early after a fault or when cancelled.
struct Job {
  std::span<const Step> steps;
  int threads = 1;
  /// Thread n has `scratch_stride` bytes at `scratch + n * scratch_stride`.
  std::byte* scratch = nullptr;
  size_t scratch_stride = 0;
  const std::atomic<bool>* cancel = nullptr;
  /// Optional. Called between steps, on any one thread, and must not throw.
  const std::function<void(size_t step)>* after_step = nullptr;

  bool cancelled = false;
  std::atomic<bool> faulted = false;
  size_t fault_step = 0;
  module::IndexFault fault;

  /// Runs the tasks from `first` up to `end` of a step, as thread number `thread`.
  void run_tasks(size_t step, int64_t first, int64_t end, int thread);
  /// The step to begin with, or the number of steps if there is none.
  size_t start();
  /// The same for the step that follows `step`, whose tasks have all been run.
  size_t finish(size_t step);
};

}  // namespace anyshape::runtime::cpu
