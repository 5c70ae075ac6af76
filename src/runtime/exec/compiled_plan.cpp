#include "runtime/exec/compiled_plan.h"

namespace anyshape::runtime {
namespace {

struct StepCompiler {
  const module::Plan& plan;
  std::span<const module::KernelEntry> kernels;
  const Symbols& symbols;
  std::vector<Segment>& segments;

  std::vector<CompiledPlan::Instruction> compile(const std::vector<module::Step>& steps) const {
    std::vector<CompiledPlan::Instruction> instructions;
    instructions.reserve(steps.size());
    for (const module::Step& step : steps) instructions.push_back(compile(step));
    return instructions;
  }

  CompiledPlan::Instruction compile(const module::Step& step) const {
    CompiledPlan::Instruction instruction{&step, Formulas(symbols)};
    instruction.values = instruction.formulas.add(step.values);
    if (step.kind == module::StepKind::transfer || step.kind == module::StepKind::read) {
      instruction.from_offset = instruction.formulas.add(step.from[0].byte_offset);
      if (!step.to.empty())
        instruction.to_offset = instruction.formulas.add(step.to[0].byte_offset);
    }
    if (step.kind == module::StepKind::host_call) {
      for (const auto* side : {&step.from, &step.to}) {
        for (const module::Address& address : *side) {
          instruction.ranges.push_back(instruction.formulas.add(address.first_byte));
          instruction.ranges.push_back(instruction.formulas.add(address.end_byte));
        }
      }
    }
    if (step.kind == module::StepKind::check)
      instruction.check = instruction.formulas.add(step.check);
    if (step.kind == module::StepKind::run) {
      instruction.segment = segments.size();
      segments.emplace_back(plan, step.first, step.end, kernels, symbols);
    }
    for (const sym::Expr& symbol : step.symbols) {
      instruction.symbols.push_back(symbols.position_of(symbol.name()));
    }
    for (const std::vector<module::Step>& block : step.blocks) {
      instruction.blocks.push_back(compile(block));
    }
    return instruction;
  }
};

}  // namespace

CompiledPlan compile_steps(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
                           const Symbols& symbols) {
  CompiledPlan compiled;
  compiled.instructions =
      StepCompiler{plan, kernels, symbols, compiled.segments}.compile(plan.steps);
  return compiled;
}

}  // namespace anyshape::runtime
