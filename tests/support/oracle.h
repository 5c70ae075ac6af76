#pragma once

// Compares compiled code with the Tensor IR evaluator.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "module/program.h"
#include "support/random.h"
#include "tensor/function.h"

namespace anyshape::testing {

/// Every target that this machine runs, and then its best one with the vectors and registers of
/// each of the others, so that their tiles are run too.
std::vector<target::Target> host_variants();
std::string describe(const target::Target& target);

/// Sizes that pass the function's checks and are quick to evaluate, with 0, 1 and lengths that no
/// vector divides among them. Nothing if none turn up.
std::optional<sym::Values> random_sizes(const tensor::Function& function, Random& random);
/// Floats between −1 and 1, and integers from 0 to 99.
Array random_array(DType type, std::vector<int64_t> shape, Random& random);
std::vector<Array> random_inputs(const tensor::Function& function, const sym::Values& sizes,
                                 Random& random);

/// Describes the first difference; empty if there is none. Floats may differ by `tolerance` times
/// the largest finite element of their array, or times 1 if that is more.
std::string difference(std::span<const Array> actual, std::span<const Array> expected,
                       double tolerance);

/// The same between `program` and the evaluator's result for `function`. The program is planned for
/// 1, 2 and 7 threads and run between guard pages; or else emulated, if this machine cannot run it.
std::string difference_from_evaluator(const module::Program& program,
                                      const tensor::Function& function,
                                      std::span<const Array> inputs, double tolerance = 2e-4);
/// The same at each of `count` random sizes.
std::string difference_at_random_sizes(const module::Program& program,
                                       const tensor::Function& function, Random& random, int count);

}  // namespace anyshape::testing
