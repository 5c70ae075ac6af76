#include "base/progress.h"

#include <utility>

#include "base/error.h"
#include "base/os/threads.h"

namespace anyshape {
namespace {

thread_local Watching* innermost = nullptr;

}  // namespace

Watching::Watching(Watcher* watcher) : watcher_(watcher), outer_(std::exchange(innermost, this)) {}

Watching::~Watching() { innermost = outer_; }

Watcher* current_watcher() { return innermost == nullptr ? nullptr : innermost->watcher_; }

void begin_stage(std::string stage) {
  if (innermost != nullptr) {
    innermost->stage_ = std::move(stage);
    innermost->steps_ = 0;
  }
  report_progress(0, 0);
}

void report_progress(size_t done, size_t total) {
  // A watcher may wait for a thread that is about to fork, as Python's does for the GIL.
  const os::ForkWindow between_steps;
  if (Watcher* watcher = current_watcher()) watcher->show({innermost->stage_, done, total});
  stop_if_interrupted();
}

void report_step() { report_progress(innermost == nullptr ? 0 : ++innermost->steps_, 0); }

void stop_if_interrupted() {
  Watcher* watcher = current_watcher();
  if (watcher == nullptr) return;
  const os::ForkWindow between_steps;
  if (watcher->wants_to_stop()) fail(ErrorCode::cancelled, "interrupted");
}

}  // namespace anyshape
