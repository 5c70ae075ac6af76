#pragma once

#include <utility>
#include <vector>

namespace anyshape::onnx {

/// The branches taken by Ifs whose branches give results of different ranks. Only what follows an
/// If tells which one the model means, so import guesses, and starts again if that fails.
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
