#include "native/object.h"

#include <string>

#include "native/backend.h"

namespace anyshape::native {
namespace {

// The emitter has already hoisted all index arithmetic. What is left is to promote accumulators to
// registers (SROA) and to share the loads of unrolled iterations (CSE). A full pipeline takes twice
// as long and gains nothing.
constexpr const char* passes = "function(sroa,early-cse,simplifycfg,instsimplify,adce)";

}  // namespace

void set_cpu_attributes(const Builder& builder, Ir function, const target::Target& target) {
  const std::string bits = std::to_string(8 * target.machine.vector_bytes);
  builder.mark(function, "min-legal-vector-width", bits);
  builder.mark(function, "prefer-vector-width", bits);
  builder.mark(function, "no-builtins", "");
  builder.mark(function, "probe-stack", "inline-asm");
  // Windows may write below the stack pointer.
  builder.mark(function, "noredzone");
  builder.mark(function, "nounwind");
}

Bytes compile_object(Builder& builder, Ir function, const target::Target& target) {
  const Backend backend(builder, target, target.extensions.c_str());
  set_cpu_attributes(builder, function, target);
  backend.optimize(passes);
  // AArch64 has no address of a base, an index and an offset.
  if (target.architecture == target::Architecture::x86_64) backend.skip_strength_reduction();
  return backend.emit();
}

}  // namespace anyshape::native
