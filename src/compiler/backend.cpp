#include "compiler/backend.h"

#include <algorithm>
#include <tuple>

#include "base/progress.h"
#include "compiler/known_answer.h"
#include "graph/fuse/classify.h"
#include "graph/fuse/rounded_copies.h"
#include "lower/rounded_copy.h"
#include "native/finalize/finalize.h"
#include "ordered/ordered.h"
#include "runtime/load/known_answer.h"
#include "schedule/cpu/families.h"
#include "schedule/gpu/families.h"
#include "spirv/compile.h"
#include "target/target.h"
#include "tensor/groups.h"

namespace anyshape::compiler {
namespace {

// The portable form, without the features that only name a GPU's generation. A schedule goes by
// what a GPU can do, so several generations can share a program.
target::Target shared_form(const target::Target& target) {
  target::Target form = portable_form(target);
  const auto is_generation = [&](const std::string& feature) {
    return feature == target.processor || feature.starts_with("sm_");
  };
  std::erase_if(form.features, is_generation);
  std::erase_if(form.machine.features, is_generation);
  return form;
}

bool schedule_alike(const target::Target& a, const target::Target& b) {
  const auto traits = [](const target::Target& form) {
    const target::Machine& machine = form.machine;
    return std::tie(form.features, form.matrices, machine.features, machine.workgroup_threads,
                    machine.workgroup_bytes, machine.subgroup_size);
  };
  return traits(a) == traits(b);
}

}  // namespace

lower::Recipe recipe_for(tensor::Function group, const target::Target& target,
                         bool fast_precision) {
  if (auto recipe = ordered::recipe_for(group, target)) return std::move(*recipe);
  if (auto rest = graph::without_rounded_copy(group)) {
    const size_t arguments = rest->inputs().size() + tensor::results_of(*rest).size();
    lower::Recipe recipe = recipe_for(std::move(*rest), target);
    lower::add_rounded_copy(recipe, static_cast<int>(arguments) - 1, group.ops.back().type);
    return recipe;
  }
  if (tensor::kind_of(group) == tensor::GroupKind::none) graph::classify_group(group);
  if (!target.is_gpu())
    return lower::recipe_of(schedule::cpu::schedule_group(group, target, fast_precision));
  return lower::recipe_of(schedule::gpu::schedule_group(group, portable_form(target)));
}

void add_code(module::Program& program, std::vector<kernel::Kernel> kernels,
              const CodeCache& cache) {
  begin_stage("generating code for " + program.target.name);
  if (!program.target.is_gpu()) return cache.add_code(program, std::move(kernels));
  std::vector<spirv::Aligned> aligned = spirv::find_aligned(program, kernels);
  auto image = spirv::compile_kernels(std::move(kernels), std::move(aligned),
                                      program.target.has(target::float16_conversion_feature));
  program.kernels = std::move(image.kernels);
  program.image = std::move(image.bytes);
}

Bytes finalized_image(const module::Program& portable, const target::Target& target) {
  begin_stage("finalising for " + target.name);
  return native::finalize(portable, target);
}

module::Program finalized(module::Program portable, const target::Target& target) {
  std::optional<module::Module> test = runtime::known_answer_test(portable);
  portable.image = finalized_image(portable, target);
  portable.target = target;
  if (test) {
    module::Program& program = test->programs[0].program;
    program = finalized(std::move(program), target);
    runtime::attach_known_answer_test(portable, *test);
  }
  return portable;
}

std::vector<module::StoredProgram> programs_for(
    std::span<const target::Target> targets,
    const std::function<module::Program(const target::Target&)>& compile) {
  std::vector<module::StoredProgram> programs;
  std::vector<module::Program> portables;
  for (const target::Target& target : targets) {
    if (!target.is_gpu()) {
      programs.push_back({compile(target)});
      continue;
    }
    const target::Target form = shared_form(target);
    auto portable = std::ranges::find_if(portables, [&](const module::Program& other) {
      return schedule_alike(other.target, form);
    });
    if (portable == portables.end()) {
      portable = portables.insert(portable, compile(form));
      add_known_answer_test(*portable);
    }
    programs.push_back({target.is_portable() ? *portable : finalized(*portable, target)});
  }
  return programs;
}

}  // namespace anyshape::compiler
