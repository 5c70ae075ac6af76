#include "lower/lower.h"

#include "kernel/scratch.h"
#include "kernel/workgroup.h"

namespace anyshape::lower {

Lowered finish(kernel::Kernel generated, const std::vector<schedule::Parameter>& parameters) {
  Lowered result{.kernel = std::move(generated), .tasks = 1};
  result.arguments = extract_arguments(result.kernel, parameters);

  kernel::Kernel& kernel = result.kernel;
  sym::Substitution values;
  for (size_t i = 0; i < kernel.scalars.size(); ++i) {
    values[kernel.scalars[i].name()] = result.arguments.scalars[i];
  }
  if (kernel.body.size() == 1 && kernel.body[0].loop == kernel::LoopKind::task) {
    result.tasks = sym::substitute(kernel.body[0].value, values);
  }
  if (kernel.threads == 0) {
    result.scratch_bytes = sym::substitute(kernel::lay_out_scratch(kernel).bytes, values);
    return result;
  }
  kernel::expand_reductions(kernel);
  kernel::place_barriers(kernel);
  result.scratch_bytes = sym::substitute(4 * kernel::lay_out_workgroup(kernel).words, values);
  result.iterations = sym::substitute(kernel::most_iterations(kernel), values);
  return result;
}

}  // namespace anyshape::lower
