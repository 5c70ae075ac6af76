#include "lower/lower.h"

#include "kernel/scratch.h"
#include "lower/loops.h"

namespace anyshape::lower {

Lowered lower(const schedule::Schedule& schedule) {
  return finish(generate_loops(schedule), schedule.parameters());
}

Lowered finish(kernel::Kernel generated, const std::vector<schedule::Parameter>& parameters) {
  Lowered result{.kernel = std::move(generated), .tasks = 1};
  result.arguments = extract_arguments(result.kernel, parameters);

  const kernel::Kernel& kernel = result.kernel;
  sym::Substitution values;
  for (size_t i = 0; i < kernel.scalars.size(); ++i) {
    values[kernel.scalars[i].name()] = result.arguments.scalars[i];
  }
  if (kernel.body.size() == 1 && kernel.body[0].loop == kernel::LoopKind::task) {
    result.tasks = sym::substitute(kernel.body[0].value, values);
  }
  result.scratch_bytes = sym::substitute(kernel::lay_out_scratch(kernel).bytes, values);
  return result;
}

}  // namespace anyshape::lower
