#pragma once

#include "compiler/code_cache.h"
#include "kernel/kernel.h"
#include "module/options.h"
#include "module/program.h"
#include "plan/placed_group.h"
#include "tensor/function.h"

namespace anyshape::compiler {

/// The stages that are the same for every target.
void optimize(tensor::Function& function, module::Precision precision = module::Precision::fp32);

/// A program that lacks only its code, and the kernels that its dispatches number.
struct PlannedProgram {
  module::Program program;
  std::vector<kernel::Kernel> kernels;
  std::vector<plan::PlacedGroup> groups;  ///< Of the run Plan.
};

/// The stages from an optimised function to Plans and Kernel IR.
PlannedProgram plan_program(tensor::Function function, const target::Target& target,
                            const module::CompileOptions& options = {});

/// The same, and on to the target's code.
module::Program compile_program(tensor::Function function, const target::Target& target,
                                const module::CompileOptions& options = {},
                                const CodeCache& cache = {});

}  // namespace anyshape::compiler
