#pragma once

#include <utility>
#include <vector>

namespace anyshape::onnx {

/// Speculation on Ifs whose branches give results of different ranks, so that only one can be
/// compiled. Only the nodes after such an If show which one the model means, so import guesses, and
/// backtracks if that fails.
class Speculation {
 public:
  /// Whether `node` takes its first branch.
  bool take(const void* node);
  /// How often `take` has been called.
  int taken() const { return taken_; }
  /// Changes the last guess that has not been changed yet. False if it is time to give up.
  bool revise();

 private:
  std::vector<std::pair<const void*, bool>> guesses_;
  int taken_ = 0;
  int revisions_ = 0;
};

}  // namespace anyshape::onnx
