#include "native/object.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Support/CommandLine.h>

#include <memory>
#include <mutex>

#include "base/error.h"

namespace anyshape::native {
namespace {

// The emitter has placed all index arithmetic already. What is left is to turn accumulators into
// registers and to share the loads of unrolled turns; a full pipeline takes twice as long for
// nothing.
constexpr const char* passes = "function(sroa,early-cse,simplifycfg,instsimplify,adce)";

template <typename Handle, void (*Dispose)(Handle)>
struct Disposer {
  void operator()(Handle handle) const { Dispose(handle); }
};
template <typename Handle, void (*Dispose)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<Handle, Dispose>>;
using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

void expect_success(LLVMBool failed, char* const& text, std::string_view step) {
  const Owned<char*, LLVMDisposeMessage> message(text);
  if (failed != 0) internal_error("LLVM failed to {}: {}", step, message.get());
}

// In LLVM 19 this pass aborts the process on a copy whose masked load or store has become a plain
// one, because the mask was constant. The default is what changes, since lld resets all options.
void disable_store_forwarding_pass() {
  if (auto* option = llvm::cl::getRegisteredOptions().lookup("x86-disable-avoid-SFB")) {
    static_cast<llvm::cl::opt<bool>*>(option)->setInitialValue(true);
  }
}

void register_targets() {
  disable_store_forwarding_pass();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

Machine make_machine(const module::Target& target, const char* triple) {
  static std::once_flag registered;
  std::call_once(registered, register_targets);
  LLVMTargetRef backend = nullptr;
  char* message = nullptr;
  expect_success(LLVMGetTargetFromTriple(triple, &backend, &message), message, "find its target");
  const bool is_x86 = target.architecture == module::Architecture::x86_64;
  return Machine(LLVMCreateTargetMachine(backend, triple, is_x86 ? target.name.c_str() : "generic",
                                         "", LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                         LLVMCodeModelSmall));
}

void set_attributes(const Builder& builder, Ir function, const module::Target& target) {
  const auto set = [&](std::string_view key, std::string_view value) {
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateStringAttribute(builder.context(), key.data(), key.size(),
                                                      value.data(), value.size()));
  };
  const std::string bits = std::to_string(8 * target.vector_bytes);
  set("min-legal-vector-width", bits);
  set("prefer-vector-width", bits);
  set("no-builtins", "");
  set("probe-stack", "inline-asm");
  constexpr std::string_view nounwind = "nounwind";
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(
          builder.context(), LLVMGetEnumAttributeKindForName(nounwind.data(), nounwind.size()), 0));
}

}  // namespace

Bytes compile_object(Builder& builder, Ir function, const module::Target& target) {
  const char* triple = target.architecture == module::Architecture::x86_64
                           ? "x86_64-unknown-linux-gnu"
                           : "aarch64-unknown-linux-gnu";
  const Machine machine = make_machine(target, triple);
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
      LLVMCreateTargetDataLayout(machine.get()));
  LLVMSetTarget(builder.module(), triple);
  LLVMSetModuleDataLayout(builder.module(), layout.get());
  set_attributes(builder, function, target);

  char* message = nullptr;
  expect_success(LLVMVerifyModule(builder.module(), LLVMReturnStatusAction, &message), message,
                 "verify a kernel");
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
      LLVMCreatePassBuilderOptions());
  if (LLVMErrorRef error = LLVMRunPasses(builder.module(), passes, machine.get(), options.get())) {
    const Owned<char*, LLVMDisposeErrorMessage> text(LLVMGetErrorMessage(error));
    internal_error("LLVM failed to optimise a kernel: {}", text.get());
  }
  LLVMMemoryBufferRef buffer = nullptr;
  message = nullptr;
  expect_success(LLVMTargetMachineEmitToMemoryBuffer(machine.get(), builder.module(),
                                                     LLVMObjectFile, &message, &buffer),
                 message, "emit a kernel");
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> object(buffer);
  return Bytes::copy(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
}

}  // namespace anyshape::native
