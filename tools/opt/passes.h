#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernel/kernel.h"
#include "tensor/function.h"

namespace anyshape::opt {

using Kernels = std::vector<kernel::Kernel>;
/// The findings of an analysis, which no pass takes further.
using Report = std::string;
using Ir = std::variant<tensor::Function, Kernels, Report>;

struct Pass {
  std::string_view name;
  /// What may follow the "=", as the help shows it; empty for nothing.
  std::string_view options;
  std::string_view summary;
  /// Throws an `invalid_input` error for the wrong level of IR, or for options that it lacks.
  void (*run)(Ir& ir, std::string_view options);
};

/// In the order of the pipeline.
std::span<const Pass> passes();

}  // namespace anyshape::opt
