// SPIR-V, as the runtime reads it without validation, and as the finaliser translates it. LLVM's
// verifier then checks the result; its optimiser and code generators would take all the time.

#include "fuzz.h"
#include "module/kernel_code.h"
#include "native/backend.h"
#include "native/finalize/translate.h"
#include "runtime/devices/shader.h"

namespace anyshape::fuzz {
namespace {

using namespace native::finalizer;

// In place of Machine::finish.
void close_blocks(const Code& code) {
  native::Ir function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(code.get()));
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block != nullptr;
       block = LLVMGetNextBasicBlock(block)) {
    if (LLVMGetBasicBlockTerminator(block) != nullptr) continue;
    code.continue_in(block);
    LLVMBuildUnreachable(code.get());
  }
}

void translate_for(const native::PortableKernel& kernel, std::string_view name) {
  const Binary binary(kernel.symbol, kernel.words);
  const target::Target target = target::parse_target(name);
  Code code(kernel.symbol);
  const std::unique_ptr<TargetHooks> hooks = make_hooks(code, target);
  translate(binary, kernel, code, *hooks);
  close_blocks(code);
  native::Backend(code, target).optimize("no-op-module");
}

}  // namespace

void read(const Bytes& input) {
  constexpr std::array targets{"spirv-x86-64-v3", "sm_80", "gfx942"};
  for (const module::Shader& shader : module::read_kernel_code(input).shaders) {
    accepts([&] { runtime::read_shader_interfaces(shader.words); });
    translate_for({"shader", shader.words}, targets[shader.words.size() % targets.size()]);
  }
}

}  // namespace anyshape::fuzz
