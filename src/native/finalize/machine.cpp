#include "native/finalize/machine.h"

namespace anyshape::native::finalizer {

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
