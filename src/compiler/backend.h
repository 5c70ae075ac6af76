#pragma once

// The two stages at which a CPU and a GPU go different ways.

#include "lower/recipe.h"
#include "module/program.h"

namespace anyshape::compiler {

/// Schedules a group by the families of `target`, and generates its loops.
lower::Recipe recipe_for(tensor::Function group, const module::Target& target);

/// Gives `program` the code of `kernels` for its target.
void add_code(module::Program& program, std::vector<kernel::Kernel> kernels);

/// The `spirv` program with code for `target`, which is finalised, in place of its shaders.
module::Program finalized(module::Program portable, const module::Target& target);

}  // namespace anyshape::compiler
