#include "compiler/builder.h"

#include "base/os/float_mode.h"
#include "base/os/machine.h"
#include "base/os/threads.h"
#include "base/progress.h"
#include "base/version.h"
#include "compiler/backend.h"
#include "compiler/kernels.h"
#include "onnx/import/import.h"
#include "onnx/proto/external_files.h"

namespace anyshape::compiler {
namespace {

// A fork waits until the compiler next reports its progress, which is when it holds no lock.
struct Compiling {
  explicit Compiling(Watcher* watcher) : watching(watcher) {}
  Watching watching;
  os::ForkDelay fork_delay;
  os::DefaultFloatMode float_mode;  // Constants fold alike for every caller.
};

onnx::Imported import_source(const runtime::Source& onnx, const module::CompileOptions& options) {
  begin_stage("importing");
  // A session may compile again later, and must then find its files as they are now.
  onnx::open_external_files({onnx.bytes, onnx.open_external});
  return onnx::import_model(
      {onnx.bytes, onnx.open_external},
      {options.fixed_dimensions, options.constants, options.separate_dimensions,
       options.input_ranks, options.choices, options.last_logits});
}

onnx::Imported import_and_optimize(const runtime::Source& onnx,
                                   const module::CompileOptions& options) {
  onnx::Imported imported = import_source(onnx, options);
  optimize(imported.function, options.precision);
  return imported;
}

class PipelineBuilder final : public Builder {
 public:
  const char* release() const override { return version(); }
  std::string identity() const override { return identity_; }

  module::Module compile(const runtime::Source& onnx, const module::CompileOptions& options,
                         std::span<const target::Target> targets, bool keep_graph,
                         Watcher* watcher) const override {
    const Compiling compiling(watcher);
    onnx::Imported imported = import_and_optimize(onnx, options);
    module::Module module{std::move(imported.signature)};
    module.programs = programs_for(targets, [&](const target::Target& target) {
      return compile_program(imported.function, target, options, {onnx.code_folder, identity_});
    });
    if (keep_graph) {
      onnx::Detached detached = onnx::detach_weights({onnx.bytes, onnx.open_external});
      module.graph = {std::move(detached.model), std::move(detached.weights), options};
    }
    return module;
  }

  module::Plan requirements(const runtime::Source& onnx, const module::CompileOptions& options,
                            Watcher* watcher) const override {
    const Compiling compiling(watcher);
    const tensor::Function function = import_source(onnx, options).function;
    module::Plan plan{.checks = function.checks};
    for (const tensor::Value input : function.inputs()) {
      plan.inputs.push_back({function[input].name, function[input].type, function[input].shape});
    }
    return plan;
  }

  Bytes finalize(const module::Program& portable, const target::Target& target,
                 Watcher* watcher) const override {
    const Compiling compiling(watcher);
    return finalized_image(portable, target);
  }

  const runtime::rtc::Compiler& kernel_compiler() const override {
    return compiler::kernel_compiler();
  }

  module::Program compile_function(tensor::Function function, const target::Target& target,
                                   const module::CompileOptions& options) const override {
    optimize(function);
    return compile_program(std::move(function), target, options);
  }

  PlannedProgram plan(const runtime::Source& onnx, const module::CompileOptions& options,
                      const target::Target& target) const override {
    const Compiling compiling(nullptr);
    return plan_program(import_and_optimize(onnx, options).function, target, options);
  }

  void convert(tensor::Function& function, module::Precision precision) const override {
    if (precision != module::Precision::fp32) optimize(function, precision);
  }

 private:
  std::string identity_ =
      runtime::build_id(os::file_of_code(reinterpret_cast<const void*>(&builder)));
};

}  // namespace

const Builder& builder() {
  static const PipelineBuilder instance;
  return instance;
}

}  // namespace anyshape::compiler
