#pragma once

#include "module/program.h"
#include "tensor/function.h"

namespace anyshape::compiler {

struct PipelineOptions {
  /// Allows algorithms that round more loosely than the model's own, such as Winograd's.
  bool fast_math = true;
};

/// The stages that are the same for every target.
void optimize(tensor::Function& function);

/// The stages from an optimised function to native code.
module::Program compile_program(tensor::Function function, const module::Target& target,
                                const PipelineOptions& options = {});

}  // namespace anyshape::compiler
