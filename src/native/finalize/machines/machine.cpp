#include "native/finalize/machines/machine.h"

namespace anyshape::native::finalizer {

std::unique_ptr<Machine> make_machine(Code& code, const target::Target& target) {
  if (target.is_cpu()) return make_cpu_machine(code, target);
  return target.architecture == target::Architecture::nvptx ? make_nvptx_machine(code, target)
                                                            : make_amdgpu_machine(code, target);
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
