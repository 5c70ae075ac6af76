#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "base/progress.h"
#include "module/arguments.h"

namespace anyshape::runtime::cpu {

/// One dispatch: a parallel-for that calls `kernel` once for each task.
struct ParallelLoop {
  module::CpuKernel kernel = nullptr;
  const void* arguments = nullptr;
  int64_t tasks = 0;
  bool shared = false;    ///< Whether it runs on the pool, rather than only on the caller's thread.
  int64_t task_cost = 0;  ///< An estimate, in the units of module::TaskState::fuel.
};

/// A parallel region: the dispatches of one run, and their outcome. It ends after a loop that has a
/// fault, and within milliseconds when it is cancelled, which leaves tasks undone.
struct Job {
  std::span<const ParallelLoop> loops;
  int threads = 1;
  /// Thread n has `scratch_stride` bytes at `scratch + n * scratch_stride`.
  std::byte* scratch = nullptr;
  size_t scratch_stride = 0;
  const std::atomic<bool>* cancel = nullptr;
  Watcher* watcher = nullptr;  ///< The caller's, which is thread 0. It may cancel the job too.
  /// Optional. Called between loops, on any one thread, and must not throw.
  const std::function<void(size_t loop)>* after_loop = nullptr;

  std::atomic<bool> cancelled = false;
  std::atomic<bool> faulted = false;
  size_t fault_loop = 0;
  module::IndexFault fault;

  /// Runs the tasks from `first` up to `end` of a loop, as thread number `thread`.
  void run_tasks(size_t loop, int64_t first, int64_t end, int thread);
  /// Reads `cancel`.
  bool is_cancelled();
  /// The same, and thread 0 asks the watcher first.
  bool poll(int thread);
  /// The loop to begin with, or the number of loops if there is none.
  size_t start();
  /// The same for the loop that follows `loop`, whose tasks have all been run.
  size_t finish(size_t loop);
};

}  // namespace anyshape::runtime::cpu
