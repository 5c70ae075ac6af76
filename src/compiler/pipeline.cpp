#include "compiler/pipeline.h"

#include "base/progress.h"
#include "compiler/backend.h"
#include "graph/fuse/fuse.h"
#include "graph/fuse/hoist.h"
#include "graph/fuse/rounded_copies.h"
#include "graph/layout/concat.h"
#include "graph/layout/growth.h"
#include "graph/layout/layout.h"
#include "graph/layout/reshape.h"
#include "graph/layout/words.h"
#include "graph/quantize/halves.h"
#include "graph/select/causal.h"
#include "graph/select/select.h"
#include "graph/simplify/reciprocals.h"
#include "graph/simplify/siblings.h"
#include "graph/simplify/simplify.h"
#include "graph/simplify/slices.h"
#include "module/verify.h"
#include "plan/build.h"
#include "plan/growth.h"
#include "target/tile_operations.h"
#include "tensor/verify.h"

namespace anyshape::compiler {

void optimize(tensor::Function& function, module::Precision precision) {
  begin_stage("simplifying");
  tensor::verify(function);
  graph::simplify(function);
  // Slices and siblings are told by their loads, which only now go through all views.
  graph::push_down_slices(function);
  graph::merge_sibling_products(function);
  graph::simplify(function);
  if (precision == module::Precision::fp16) graph::round_to_float16(function);
}

PlannedProgram plan_program(tensor::Function function, const target::Target& target,
                            const module::CompileOptions& options) {
  const auto model_inputs = static_cast<int>(function.inputs().size());

  begin_stage("choosing algorithms for " + target.name);
  const bool is_fast = options.precision == module::Precision::fast;
  if (is_fast && find_tile_operation(target, DType::bf16) != nullptr) {
    graph::round_to_bfloat16(function);
  }
  // Algorithms come first, since they say which layouts are wanted.
  graph::select_algorithms(function, target, options.fast_math, is_fast);
  graph::multiply_by_reciprocals(function);
  if (options.fast_math) graph::bound_masked_reductions(function);

  begin_stage("choosing layouts for " + target.name);
  graph::dissolve_concats(function);
  std::vector<module::Growth> growths = graph::reserve_kv_cache_capacity(function);
  graph::assign_layouts(function);
  graph::eliminate_contiguous(function);
  // Only now is the layout of each reshape's input final.
  graph::lower_reshape(function);
  graph::alias_words(function);

  begin_stage("fusing for " + target.name);
  // Before fusion, which would otherwise put work on constants into kernels of the run.
  tensor::Function prepare = graph::hoist_constants(function);
  graph::fuse(prepare);
  graph::fuse(function);
  if (target.is_gpu()) graph::join_rounded_copies(function);
  tensor::verify(prepare);
  tensor::verify(function);

  begin_stage("scheduling for " + target.name);
  // Bufferizes; then schedules and lowers each group.
  const plan::Scheduler scheduler = [&](tensor::Function group) {
    return recipe_for(std::move(group), target, is_fast);
  };
  const bufferize::Options memory{target.is_gpu() ? MemorySpace::device : MemorySpace::host,
                                  options.copy_before_write};
  plan::Resources resources;
  module::Program program{.target = target};
  program.prepare = plan::build_plan(prepare, 0, scheduler, resources, memory);
  resources.take_groups();
  program.run = plan::build_plan(function, model_inputs, scheduler, resources, memory);
  plan::add_growths(program.run, std::move(growths));
  module::verify(program.prepare);
  module::verify(program.run);
  program.weights = resources.weights();
  return {std::move(program), std::move(resources.kernels()), resources.take_groups()};
}

module::Program compile_program(tensor::Function function, const target::Target& target,
                                const module::CompileOptions& options, const CodeCache& cache) {
  if (target.is_finalized) {
    return finalized(compile_program(std::move(function), portable_form(target), options), target);
  }
  PlannedProgram planned = plan_program(std::move(function), target, options);
  add_code(planned.program, std::move(planned.kernels), cache);
  return std::move(planned.program);
}

}  // namespace anyshape::compiler
