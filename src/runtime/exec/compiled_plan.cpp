#include "runtime/exec/compiled_plan.h"

namespace anyshape::runtime {
namespace {

struct StepCompiler {
  const module::Plan& plan;
  std::span<const module::KernelEntry> kernels;
  const Symbols& symbols;
  std::vector<Segment>& segments;

  std::vector<Script::Line> compile(const std::vector<module::Step>& steps) const {
    std::vector<Script::Line> lines;
    lines.reserve(steps.size());
    for (const module::Step& step : steps) lines.push_back(compile(step));
    return lines;
  }

  Script::Line compile(const module::Step& step) const {
    Script::Line line{&step, Formulas(symbols)};
    line.values = line.formulas.add(step.values);
    if (step.kind == module::StepKind::transfer || step.kind == module::StepKind::read) {
      line.from_offset = line.formulas.add(step.from[0].byte_offset);
      if (!step.to.empty()) line.to_offset = line.formulas.add(step.to[0].byte_offset);
    }
    if (step.kind == module::StepKind::check) line.check = line.formulas.add(step.check);
    if (step.kind == module::StepKind::run) {
      line.segment = segments.size();
      segments.emplace_back(plan, step.first, step.end, kernels, symbols);
    }
    for (const sym::Expr& symbol : step.symbols) {
      line.symbols.push_back(symbols.position_of(symbol.name()));
    }
    for (const std::vector<module::Step>& block : step.blocks) {
      line.blocks.push_back(compile(block));
    }
    return line;
  }
};

}  // namespace

Script compile_steps(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
                     const Symbols& symbols) {
  Script script;
  script.lines = StepCompiler{plan, kernels, symbols, script.segments}.compile(plan.steps);
  return script;
}

}  // namespace anyshape::runtime
