#pragma once

#include <llvm-c/TargetMachine.h>

#include <string>

#include "base/bytes.h"
#include "native/builder.h"
#include "target/target.h"

namespace anyshape::native {

/// LLVM's optimiser and code generator, for one builder's module.
class Backend {
 public:
  /// Sets the module to `target`, which is not portable. `features` are spelled as LLVM's.
  Backend(const Builder& builder, const target::Target& target, const char* features = "");
  ~Backend();
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  /// Whether this release of LLVM has the target's processor.
  static bool knows(const target::Target& target);

  /// Verifies the module and runs `passes`, which are written as for `opt`.
  void optimize(const char* passes) const;
  /// Has `emit` leave the addresses in loops as they were written.
  void skip_strength_reduction() const;
  /// A relocatable ELF object, or for NVIDIA's GPUs PTX text.
  Bytes emit() const;

 private:
  const Builder& builder_;
  target::Architecture architecture_;
  LLVMCodeGenFileType output_;
  LLVMTargetMachineRef machine_;
};

}  // namespace anyshape::native
