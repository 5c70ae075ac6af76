#include "compiler/kernels.h"

#include <optional>

#include "base/os/float_mode.h"
#include "base/os/threads.h"
#include "compiler/backend.h"
#include "compiler/pipeline.h"
#include "kernel/text.h"
#include "language/scheduling.h"
#include "language/spaces.h"
#include "language/text.h"
#include "lower/arguments.h"
#include "module/verify.h"
#include "native/finalize/finalize.h"
#include "native/finalize/validate.h"
#include "plan/build.h"
#include "tensor/verify.h"

namespace anyshape::compiler {
namespace {

using language::KernelSource;
using runtime::rtc::Compilation;
using runtime::rtc::Compiled;

struct Planned {
  PlannedProgram planned;
  std::string loops;
};

MemorySpace own_space(const target::Target& target) {
  return target.is_gpu() ? MemorySpace::device : MemorySpace::host;
}

Planned plan_as_written(std::string_view text, const KernelSource& source,
                        const language::Directives& steps, const target::Target& target,
                        bool must_infer) {
  const language::ScheduledKernel scheduled =
      apply_schedule(text, source, steps, target.is_gpu(), must_infer);
  tensor::verify(scheduled.fused);
  plan::Resources resources;
  module::Program program{.target = target};
  program.run =
      plan::build_plan(scheduled.fused, static_cast<int>(source.signature.inputs.size()),
                       [&](const tensor::Function& /*group*/) { return scheduled.recipe; },
                       resources, {own_space(target)});

  // At this stage it still has the user's names for its sizes.
  kernel::Kernel shown = scheduled.recipe.launches[0].kernel;
  shown.name = source.name.text;
  shown.scalars = lower::free_symbols(shown);
  return {{std::move(program), std::move(resources.kernels())}, kernel::to_string(shown)};
}

Planned plan_by_families(tensor::Function function, const target::Target& target, bool fast_math) {
  // The passes copy computes, and two stages must not share a name.
  for (tensor::Op& op : function.ops) {
    if (op.kind != tensor::OpKind::input) op.name.clear();
  }
  optimize(function);
  Planned result{plan_program(std::move(function), target, {.fast_math = fast_math})};
  for (const kernel::Kernel& kernel : result.planned.kernels) {
    result.loops += kernel::to_string(kernel);
  }
  return result;
}

class SourceCompiler {
 public:
  explicit SourceCompiler(const Compilation& compilation)
      : compilation_(compilation), text_(language::normalized(compilation.source)) {}

  Compiled compile() {
    try {
      const language::Source source = language::parse_source(text_);
      for (const sym::TextError& warning : source.warnings) {
        compiled_.warnings += language::report(warning, "warning", compilation_.name, text_);
      }
      for (const KernelSource& kernel : source.kernels) add_kernel(kernel);
      return std::move(compiled_);
    } catch (const sym::TextError& error) {
      std::string log = compiled_.warnings + report(error);
      log.pop_back();
      throw Error(ErrorCode::invalid_model, log);
    }
  }

 private:
  std::string report(const sym::TextError& error) const {
    return language::report(error, "error", compilation_.name, text_);
  }

  void add_kernel(const KernelSource& kernel) {
    last_loops_.clear();
    const auto compile = [&](const target::Target& target) { return program_of(kernel, target); };
    compiled_.kernels.push_back(
        {.signature = kernel.signature, .programs = programs_for(compilation_.targets, compile)});
  }

  Planned plan(const KernelSource& kernel, const target::Target& target) const {
    const std::optional<language::Directives>& steps =
        target.is_gpu() ? kernel.for_gpu : kernel.for_cpu;
    try {
      const bool must_infer = compilation_.must_infer_memory_space;
      if (steps) return plan_as_written(text_, kernel, *steps, target, must_infer);
      return plan_by_families(with_memory_spaces(text_, kernel, own_space(target), must_infer),
                              target, compilation_.fast_math);
    } catch (const sym::TextError&) {
      throw;
    } catch (const Error& error) {
      // Such as an overflow, which the algebra reports without knowing where it is.
      if (error.code() != ErrorCode::invalid_model) throw;
      throw sym::TextError(text_, kernel.name.text, error.what());
    }
  }

  module::Program program_of(const KernelSource& kernel, const target::Target& target) {
    auto [planned, loops] = plan(kernel, target);
    const bool is_repeated = !loops.empty() && loops == last_loops_;
    compiled_.loops += fmt::format("# {} for {}{}\n", kernel.name.text, target.name,
                                   is_repeated ? ": the same" : "");
    if (!is_repeated) compiled_.loops += loops;
    last_loops_ = std::move(loops);
    add_code(planned.program, std::move(planned.kernels));
    module::verify(planned.program);
    return std::move(planned.program);
  }

  const Compilation& compilation_;
  std::string text_;
  Compiled compiled_;
  std::string last_loops_;
};

class KernelCompiler final : public runtime::rtc::Compiler {
 public:
  Compiled compile(const Compilation& compilation) const override {
    const Watching watching(compilation.watcher);
    const os::ForkDelay fork_delay;
    const os::DefaultFloatMode float_mode;  // Constants fold alike for every caller.
    return SourceCompiler(compilation).compile();
  }

  void validate(std::span<const uint32_t> words) const override {
    native::validate(words, "the SPIR-V");
  }

  Bytes finalize(std::span<const uint32_t> words, const std::string& entry_point,
                 const target::Target& target) const override {
    const native::PortableKernel kernel{
        runtime::rtc::shader_symbol, {words.begin(), words.end()}, entry_point};
    return native::finalize({&kernel, 1}, target);
  }
};

}  // namespace

const runtime::rtc::Compiler& kernel_compiler() {
  static const KernelCompiler instance;
  return instance;
}

}  // namespace anyshape::compiler
