#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Progress reporting and cancellation for long-running work.

namespace anyshape {

struct Progress {
  std::string_view stage;  ///< As "importing", or "generating code for x86-64-v3".
  size_t done = 0;
  size_t total = 0;  ///< 0 if it is not known. `done` then only shows that work is going on.
};

/// Called only on the thread that it watches, and often: one that is slow has to skip calls.
class Watcher {
 public:
  virtual ~Watcher() = default;
  /// Only compilations have stages.
  virtual void show(const Progress& /*progress*/) {}
  /// Ends a compilation, a run or a wait with a `cancelled` error. Once true, it must stay so.
  virtual bool wants_to_stop() { return false; }
};

/// Makes `watcher`, which may be null, watch what this thread does for as long as this lives.
class Watching {
 public:
  explicit Watching(Watcher* watcher);
  Watching(const Watching&) = delete;
  Watching& operator=(const Watching&) = delete;
  ~Watching();

 private:
  friend Watcher* current_watcher();
  friend void begin_stage(std::string stage);
  friend void report_progress(size_t done, size_t total);
  friend void report_step();

  Watcher* watcher_;
  Watching* outer_;
  std::string stage_;
  size_t steps_ = 0;
};

/// Null if there is none. The compiler's library has its own copy of this file's state, so a
/// Builder is given the watcher.
Watcher* current_watcher();

// Each of these throws a `cancelled` error if the thread's watcher wants to stop.

void begin_stage(std::string stage);
void report_progress(size_t done, size_t total);
/// For a stage whose length is not known.
void report_step();
/// For work that has no stages.
void stop_if_interrupted();

}  // namespace anyshape
