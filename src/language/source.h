#pragma once

// Kernels as users write them; docs/kernels.md describes the language.
//
//   kernel centre(x: f32[n, k]) -> y {
//     total[i < n] = sum(x[i, j] for j < k)
//     y[i < n, j < k] = x[i, j] - total[i] / k
//     schedule cpu {
//       bind y.i to tasks
//       compute_at total, y.i
//     }
//   }

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "language/directives.h"
#include "module/signature.h"
#include "tensor/function.h"

namespace anyshape::language {

/// What the source says about a compute, beyond its operation.
struct Definition {
  sym::Token name;
  std::vector<std::string> axis_names;  ///< Of its axes, and then of its reduction axes.
  std::optional<MemorySpace> space;     ///< The explicit one.
};

struct KernelSource {
  sym::Token name;
  /// Inputs and computes, each with its name. Its checks keep every load inside its tensor.
  tensor::Function function;
  module::Signature signature;
  std::map<std::string, Definition> definitions;  ///< By the name of each compute.
  std::optional<Directives> for_cpu;
  std::optional<Directives> for_gpu;
};

/// Its tokens point into the text.
struct Source {
  std::vector<KernelSource> kernels;
  std::vector<sym::TextError> warnings;
};

/// Throws a sym::TextError for the first mistake.
Source parse_source(std::string_view text);

}  // namespace anyshape::language
