#pragma once

// Runs GPU programs in the checking interpreter and on Vulkan, against the Tensor IR evaluator.

#include <span>
#include <string>
#include <vector>

#include "compiler/pipeline.h"
#include "support/random.h"
#include "support/trace.h"

namespace anyshape::testing {

/// Plays `trace` in the interpreter with subgroups of `lanes` lanes. Throws an `internal` error for
/// any fault that it finds, a bad index, more iterations than a call declares, or an output that is
/// not wholly written.
void play_checked(std::span<const kernel::Kernel> kernels, Trace& trace, int lanes);

struct GpuChecks {
  std::vector<int> lanes{4, 32};  ///< The interpreter runs once for each.
  bool on_vulkan = true;          ///< On the best device, under its checkers.
  double tolerance = 2e-4;        ///< As for `difference`.
};

/// Describes the first fault, or difference from the evaluator's result for `function`, at any of
/// the sets of inputs; empty if there is none. A Plan with control flow has no Trace, so it runs on
/// Vulkan alone.
std::string difference_on_gpu(const compiler::PlannedProgram& planned,
                              const tensor::Function& function,
                              std::span<const std::vector<Array>> input_sets,
                              const GpuChecks& checks = {});
/// The same after optimising `function` and planning it for `spirv`.
std::string difference_on_gpu(const tensor::Function& function,
                              std::span<const std::vector<Array>> input_sets,
                              const GpuChecks& checks = {});

/// Random inputs at up to `count` different random sizes.
std::vector<std::vector<Array>> random_input_sets(const tensor::Function& function, Random& random,
                                                  int count);

}  // namespace anyshape::testing
