#include "native/backend.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>

#include <memory>
#include <mutex>

#include "base/error.h"
#include "native/wide_casts.h"

namespace anyshape::native {
namespace {

template <typename Handle, void (*Dispose)(Handle)>
struct Disposer {
  void operator()(Handle handle) const { Dispose(handle); }
};
template <typename Handle, void (*Dispose)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<Handle, Dispose>>;

void expect_success(LLVMBool failed, char* const& text, std::string_view step) {
  const Owned<char*, LLVMDisposeMessage> message(text);
  if (failed != 0) internal_error("LLVM failed to {}: {}", step, message.get());
}

// Sets the default of an LLVM option rather than its value, since lld resets all options.
void set_default(const char* name, bool value) {
  if (auto* option = llvm::cl::getRegisteredOptions().lookup(name)) {
    static_cast<llvm::cl::opt<bool>*>(option)->setInitialValue(value);
  }
}

void register_targets() {
  // In LLVM 19 this pass aborts the process on a copy whose masked load or store has become a plain
  // one, because the mask was constant.
  set_default("x86-disable-avoid-SFB", true);
  // The machine combiner reassociates the sums of an integer micro-kernel into trees, which makes
  // it spill.
  set_default("x86-machine-combiner", false);
  // Addresses in NVIDIA's shared memory get 32 bits, as in its registers.
  set_default("nvptx-short-ptr", true);
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

LLVMTargetRef find_target(const target::Target& target) {
  static std::once_flag registered;
  std::call_once(registered, register_targets);
  LLVMTargetRef found = nullptr;
  char* message = nullptr;
  expect_success(LLVMGetTargetFromTriple(target.triple.c_str(), &found, &message), message,
                 "find its target");
  return found;
}

// Loop strength reduction takes a third of the time that LLVM spends on a CPU's kernel, and gains
// nothing there: the emitter has hoisted each base pointer, and all accesses share their offsets.
class WithoutStrengthReduction final : public llvm::OptPassGate {
 public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef /*unit*/) override {
    return pass != "Loop Strength Reduction";
  }
};

// Without a handler, LLVM ends the process at the first error.
void keep_error(LLVMDiagnosticInfoRef diagnostic, void* errors) {
  if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError) return;
  const Owned<char*, LLVMDisposeMessage> text(LLVMGetDiagInfoDescription(diagnostic));
  static_cast<std::string*>(errors)->append(text.get());
}

}  // namespace

Backend::Backend(const Builder& builder, const target::Target& target, const char* features)
    : builder_(builder),
      architecture_(target.architecture),
      output_(target.architecture == target::Architecture::nvptx ? LLVMAssemblyFile
                                                                 : LLVMObjectFile),
      machine_(LLVMCreateTargetMachine(find_target(target), target.triple.c_str(),
                                       target.processor.c_str(), features, LLVMCodeGenLevelDefault,
                                       LLVMRelocPIC, LLVMCodeModelSmall)) {
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
      LLVMCreateTargetDataLayout(machine_));
  LLVMSetTarget(builder.module(), target.triple.c_str());
  LLVMSetModuleDataLayout(builder.module(), layout.get());
}

Backend::~Backend() { LLVMDisposeTargetMachine(machine_); }

bool Backend::knows(const target::Target& target) {
  const std::unique_ptr<llvm::MCSubtargetInfo> processors(
      reinterpret_cast<const llvm::Target*>(find_target(target))
          ->createMCSubtargetInfo(target.triple, "", ""));
  return processors->isCPUStringValid(target.processor);
}

void Backend::optimize(const char* passes) const {
  char* message = nullptr;
  expect_success(LLVMVerifyModule(builder_.module(), LLVMReturnStatusAction, &message), message,
                 "verify a kernel");
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
      LLVMCreatePassBuilderOptions());
  if (LLVMErrorRef error = LLVMRunPasses(builder_.module(), passes, machine_, options.get())) {
    const Owned<char*, LLVMDisposeErrorMessage> text(LLVMGetErrorMessage(error));
    internal_error("LLVM failed to optimise a kernel: {}", text.get());
  }
}

void Backend::skip_strength_reduction() const {
  // Never destroyed, since a thread may still be compiling when the process exits.
  static auto& gate = *new WithoutStrengthReduction;
  llvm::unwrap(builder_.context())->setOptPassGate(gate);
}

Bytes Backend::emit() const {
  if (architecture_ == target::Architecture::aarch64) scalarize_wide_casts(builder_);
  std::string errors;
  LLVMMemoryBufferRef buffer = nullptr;
  char* message = nullptr;
  LLVMContextSetDiagnosticHandler(builder_.context(), keep_error, &errors);
  const LLVMBool failed =
      LLVMTargetMachineEmitToMemoryBuffer(machine_, builder_.module(), output_, &message, &buffer);
  LLVMContextSetDiagnosticHandler(builder_.context(), nullptr, nullptr);
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> object(buffer);
  expect_success(failed, message, "emit a kernel");
  if (!errors.empty()) fail(ErrorCode::unsupported, "LLVM refuses a kernel: {}", errors);
  return Bytes::copy(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
}

}  // namespace anyshape::native
