#pragma once

// The two stages at which a CPU and a GPU go different ways.

#include <functional>
#include <span>

#include "compiler/code_cache.h"
#include "lower/recipe.h"
#include "module/module.h"

namespace anyshape::compiler {

/// Schedules a group by the families of `target`, and generates its loops. A group that fusion
/// has not seen, such as a copy that bufferization added, is first given its kind.
lower::Recipe recipe_for(tensor::Function group, const target::Target& target,
                         bool fast_precision = false);

/// Gives `program` the code of `kernels` for its target.
void add_code(module::Program& program, std::vector<kernel::Kernel> kernels,
              const CodeCache& cache = {});

/// The code for `target`, which is finalised, from the shaders of `portable`.
Bytes finalized_image(const module::Program& portable, const target::Target& target);
/// `portable` and its known-answer test, each with such code in place of its shaders.
module::Program finalized(module::Program portable, const target::Target& target);

/// One program for each of `targets`. `compile` gets each CPU target, and one portable form for
/// all the targets with workgroups that are scheduled alike, such as sm_80 and sm_90.
std::vector<module::StoredProgram> programs_for(
    std::span<const target::Target> targets,
    const std::function<module::Program(const target::Target&)>& compile);

}  // namespace anyshape::compiler
