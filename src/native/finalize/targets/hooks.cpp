#include "native/finalize/targets/hooks.h"

namespace anyshape::native::finalizer {

std::unique_ptr<TargetHooks> make_hooks(Code& code, const target::Target& target) {
  if (target.is_cpu()) return make_cpu_hooks(code, target);
  return target.architecture == target::Architecture::nvptx ? make_nvptx_hooks(code, target)
                                                            : make_amdgpu_hooks(code, target);
}

void add_description(const Code& code, const module::FinalizedKernel& kernel) {
  const std::string line = module::describe(kernel);
  Ir text = LLVMConstStringInContext(code.context(), line.data(), line.size(), 1);
  Ir global = LLVMAddGlobal(code.module(), LLVMTypeOf(text), (kernel.symbol + "$about").c_str());
  LLVMSetInitializer(global, text);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetVisibility(global, LLVMHiddenVisibility);
  LLVMSetAlignment(global, 1);
  LLVMSetSection(global, module::finalized_section);
}

}  // namespace anyshape::native::finalizer
