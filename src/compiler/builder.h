#pragma once

#include "compiler/pipeline.h"
#include "runtime/load/builder.h"

namespace anyshape::compiler {

/// The runtime's Builder, with a way in for tools that hold Tensor IR of their own.
class Builder : public runtime::Builder {
 public:
  /// Runs the whole pipeline on a function as it was imported.
  virtual module::Program compile_function(tensor::Function function, const target::Target& target,
                                           const module::CompileOptions& options) const = 0;
  /// Compiles a model as far as Kernel IR, for a target that is not finalised.
  virtual PlannedProgram plan(const runtime::Source& onnx, const module::CompileOptions& options,
                              const target::Target& target) const = 0;
  /// Makes an imported function compute what it does at `precision`.
  virtual void convert(tensor::Function& function, module::Precision precision) const = 0;
};

const Builder& builder();

}  // namespace anyshape::compiler
