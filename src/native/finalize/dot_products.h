#pragma once

#include <map>

#include "native/finalize/targets/hooks.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// SPV_KHR_integer_dot_product, for the code of one kernel. Drivers fold the addition after a dot
/// product into the instruction, and so does this.
class DotProducts {
 public:
  DotProducts(const Code& code, TargetHooks& hooks) : code_(code), hooks_(hooks) {}

  /// Nothing unless `operation` is such a dot product, or an addition that it can take in.
  std::optional<Parts> emit(const Operation& operation);

 private:
  Ir emit_dot(const Operation& operation, bool is_first_signed, bool is_second_signed, int width);

  const Code& code_;
  TargetHooks& hooks_;
  std::map<Ir, std::pair<Ir, Ir>> operands_;  ///< Of the target's own instructions that add to 0.
};

}  // namespace anyshape::native::finalizer
