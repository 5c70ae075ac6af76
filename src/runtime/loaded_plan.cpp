#include "runtime/loaded_plan.h"

namespace anyshape::runtime {

LoadedPlan::LoadedPlan(const module::Plan& plan, const module::Signature& signature,
                       const Resources& resources)
    : plan(plan),
      resources(resources),
      sizer(plan, resources.entries, signature, resources.device.threads()),
      script(compile_steps(plan, resources.entries, sizer.symbols())),
      output_buffers(plan.outputs.size()),
      weight_starts(plan.buffers.size()) {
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
