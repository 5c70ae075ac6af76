#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "base/progress.h"

namespace anyshape {

/// A progress bar. A stage of unknown length has a block that wanders.
inline std::string bar_text(const Progress& progress, size_t frame) {
  constexpr size_t bar_width = 24;
  if (progress.total == 0) {
    return fmt::format("[{:<{}}] {}", std::string(frame % (bar_width - 2), ' ') + "===", bar_width,
                       progress.stage);
  }
  const size_t filled = bar_width * std::min(progress.done, progress.total) / progress.total;
  return fmt::format("[{:<{}}] {} {}/{}", std::string(filled, '='), bar_width, progress.stage,
                     progress.done, progress.total);
}

}  // namespace anyshape
