#pragma once

#include "base/error.h"
#include "base/progress.h"
#include "runtime/exec/run_options.h"

namespace anyshape::runtime {

[[noreturn]] inline void fail_as_cancelled() {
  fail(ErrorCode::cancelled, "the run was cancelled");
}

/// Asks the run's flag, and the watcher of the calling thread, which must be the run's own.
inline void stop_if_cancelled(const RunOptions& options) {
  if (options.cancel != nullptr && options.cancel->load(std::memory_order_relaxed)) {
    fail_as_cancelled();
  }
  stop_if_interrupted();
}

}  // namespace anyshape::runtime
