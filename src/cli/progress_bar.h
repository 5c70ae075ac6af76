#pragma once

#include <string>

#include "base/progress.h"

namespace anyshape::cli {

/// While it lives, this thread's compilations draw a bar on standard error, if that is a terminal.
class ProgressBar final : public Watcher {
 public:
  ProgressBar();
  ~ProgressBar() override { erase(); }

  void show(const Progress& progress) override;
  /// Leaves the line empty for other text.
  void erase();

 private:
  Watching watching_;
  std::string stage_;  ///< Empty while nothing is drawn.
  int64_t drawn_at_ = 0;
  size_t frames_ = 0;
};

}  // namespace anyshape::cli
