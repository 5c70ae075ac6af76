#include "compiler/backend.h"

#include "base/progress.h"
#include "graph/fuse/classify.h"
#include "native/compile.h"
#include "native/finalize/finalize.h"
#include "ordered/ordered.h"
#include "schedule/cpu/families.h"
#include "schedule/gpu/families.h"
#include "spirv/compile.h"
#include "target/target.h"
#include "tensor/groups.h"

namespace anyshape::compiler {

lower::Recipe recipe_for(tensor::Function group, const target::Target& target) {
  if (auto recipe = ordered::recipe_for(group, target)) return std::move(*recipe);
  if (tensor::kind_of(group) == tensor::GroupKind::none) graph::classify_group(group);
  if (!target.is_gpu()) return lower::recipe_of(schedule::cpu::schedule_group(group, target));
  return lower::recipe_of(schedule::gpu::schedule_group(group, portable_form(target)));
}

void add_code(module::Program& program, std::vector<kernel::Kernel> kernels) {
  begin_stage("generating code for " + program.target.name);
  const auto keep = [&](auto image) {
    program.kernels = std::move(image.kernels);
    program.image = std::move(image.bytes);
  };
  if (program.target.is_gpu()) {
    std::vector<spirv::Aligned> aligned = spirv::find_aligned(program, kernels);
    keep(spirv::compile_kernels(std::move(kernels), std::move(aligned)));
  } else {
    keep(native::compile_kernels(std::move(kernels), program.target));
  }
}

module::Program finalized(module::Program portable, const target::Target& target) {
  begin_stage("finalising for " + target.name);
  portable.image = native::finalize(portable, target);
  portable.target = target;
  return portable;
}

std::vector<module::StoredProgram> programs_for(
    std::span<const target::Target> targets,
    const std::function<module::Program(const target::Target&)>& compile) {
  std::vector<module::StoredProgram> programs;
  std::optional<module::Program> portable;
  for (const target::Target& target : targets) {
    if (!target.is_gpu() || target.matrices) {
      programs.push_back({compile(target)});
      continue;
    }
    if (!portable) portable = compile(target::parse_target("spirv"));
    programs.push_back({target.is_portable() ? *portable : finalized(*portable, target)});
  }
  return programs;
}

}  // namespace anyshape::compiler
