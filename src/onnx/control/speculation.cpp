#include "onnx/control/speculation.h"

namespace anyshape::onnx {
namespace {

constexpr int most_revisions = 64;

}  // namespace

bool Speculation::take(const void* node) {
  ++taken_;
  for (const auto& [known, takes_first] : guesses_) {
    if (known == node) return takes_first;
  }
  guesses_.emplace_back(node, true);
  return true;
}

bool Speculation::revise() {
  while (!guesses_.empty() && !guesses_.back().second) guesses_.pop_back();
  if (guesses_.empty() || ++revisions_ > most_revisions) return false;
  guesses_.back().second = false;
  return true;
}

}  // namespace anyshape::onnx
