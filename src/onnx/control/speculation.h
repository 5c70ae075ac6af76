#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace anyshape::onnx {

/// Speculation on conditions that decide a rank, so that only one side can be compiled. Only the
/// nodes after such a choice show which side the model means, so import guesses, and backtracks if
/// that fails.
class Speculation {
 public:
  /// `forced` is the option `choices`, and is never revised.
  explicit Speculation(std::map<std::string, int64_t> forced = {}) : forced_(std::move(forced)) {}

  /// Whether `choice` takes its first side.
  bool take(int64_t choice);
  /// The same for a choice that is never revised: the first side, unless the other is forced.
  bool prefer(int64_t choice) const;
  /// How often `take` has guessed.
  int taken() const { return taken_; }
  /// Changes the last guess that has not been changed yet. False if it is time to give up.
  bool revise();

 private:
  std::map<std::string, int64_t> forced_;
  std::vector<std::pair<int64_t, bool>> guesses_;
  int taken_ = 0;
  int revisions_ = 0;
};

}  // namespace anyshape::onnx
