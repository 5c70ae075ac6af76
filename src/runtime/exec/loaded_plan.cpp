#include "runtime/exec/loaded_plan.h"

#include <algorithm>

#include "module/run_symbol.h"

namespace anyshape::runtime {
namespace {

bool reads_entropy(const std::vector<module::Step>& steps) {
  const auto has_it = [](const sym::Expr& value) {
    return sym::depends_on(value, module::entropy_symbol);
  };
  return std::ranges::any_of(steps, [&](const module::Step& step) {
    return std::ranges::any_of(step.values, has_it) ||
           std::ranges::any_of(step.blocks, reads_entropy);
  });
}

}  // namespace

LoadedPlan::LoadedPlan(const module::Plan& plan, const module::Signature& signature,
                       const Resources& resources)
    : plan(plan),
      resources(resources),
      sizer(plan, resources.entries, signature, resources.device.threads()),
      compiled(compile_steps(plan, resources.entries, sizer.symbols())),
      output_buffers(plan.outputs.size()),
      weight_starts(plan.buffers.size()),
      needs_entropy(reads_entropy(plan.steps)) {
  using module::BufferKind;
  for (int number = 0; number < std::ssize(plan.buffers); ++number) {
    const BufferKind kind = plan.buffers[number].kind;
    const int index = plan.buffers[number].index;
    if (kind == BufferKind::input) input_buffers.push_back(number);
    if (kind == BufferKind::output) output_buffers[index] = number;
    if (kind == BufferKind::weight) weight_starts[number] = resources.weights[index].address;
    if (kind == BufferKind::prepared) weight_starts[number] = resources.prepared[index].address;
  }
}

}  // namespace anyshape::runtime
