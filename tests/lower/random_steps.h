#pragma once

#include <string>
#include <vector>

#include "schedule/schedule.h"
#include "support/random.h"

namespace anyshape::testing {

/// Applies primitives at random to one stage, and writes a line for each into `steps`.
class RandomSteps {
 public:
  RandomSteps(schedule::Schedule& schedule, tensor::Value stage, Random& random, std::string& steps,
              bool is_for_gpu)
      : schedule_(schedule),
        stage_(stage),
        random_(random),
        steps_(steps),
        is_for_gpu_(is_for_gpu) {}

  std::vector<schedule::Loop> loops() const { return schedule_.loops(stage_); }
  const schedule::Variable& variable(schedule::Loop loop) const {
    return schedule_.nest(loop.stage).variables[loop.id];
  }
  void note(const std::string& step, const std::vector<schedule::Loop>& operands);

  /// Splits and merges.
  void divide(int times);
  /// Gives the inner half.
  schedule::Loop split_by(schedule::Loop loop, int factor);
  /// Reorders. Short loops may go innermost, to be unrolled or vectors.
  void arrange();
  void accumulate();
  void place();

 protected:
  schedule::Schedule& schedule_;
  tensor::Value stage_;
  Random& random_;
  std::vector<schedule::Loop> short_loops_;  ///< Those that have a constant bound.

 private:
  void split();
  void merge();

  std::string& steps_;
  bool is_for_gpu_;
};

}  // namespace anyshape::testing
