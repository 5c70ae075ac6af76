#include "cli/progress_bar.h"

#include <cstdio>

#include "base/bar_text.h"
#include "base/os/terminal.h"
#include "base/os/threads.h"

namespace anyshape::cli {
namespace {

constexpr int64_t nanoseconds_per_frame = 80'000'000;

void draw(const std::string& text) { std::fputs(("\r" + text + "\33[K").c_str(), stderr); }

}  // namespace

ProgressBar::ProgressBar() : watching_(os::is_terminal(stderr) ? this : nullptr) {}

void ProgressBar::show(const Progress& progress) {
  const int64_t now = os::now_nanoseconds();
  if (progress.stage == stage_ && now - drawn_at_ < nanoseconds_per_frame) return;
  stage_ = progress.stage;
  drawn_at_ = now;
  // A line that wraps could not be drawn over.
  draw(bar_text(progress, frames_++).substr(0, os::terminal_columns(stderr) - 1));
}

void ProgressBar::erase() {
  if (!stage_.empty()) draw("");
  stage_.clear();
}

}  // namespace anyshape::cli
