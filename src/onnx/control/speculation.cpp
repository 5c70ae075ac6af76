#include "onnx/control/speculation.h"

namespace anyshape::onnx {
namespace {

constexpr int most_revisions = 64;

}  // namespace

bool Speculation::prefer(int64_t choice) const {
  const auto found = forced_.find(std::to_string(choice));
  return found == forced_.end() || found->second != 0;
}

bool Speculation::take(int64_t choice) {
  if (forced_.contains(std::to_string(choice))) return prefer(choice);
  ++taken_;
  for (const auto& [known, takes_first] : guesses_) {
    if (known == choice) return takes_first;
  }
  guesses_.emplace_back(choice, true);
  return true;
}

bool Speculation::revise() {
  while (!guesses_.empty() && !guesses_.back().second) guesses_.pop_back();
  if (guesses_.empty() || ++revisions_ > most_revisions) return false;
  guesses_.back().second = false;
  return true;
}

}  // namespace anyshape::onnx
