#pragma once

#include <cfenv>

namespace anyshape::os {

/// While it lives, this thread rounds to nearest, keeps denormals and traps nothing, whatever other
/// libraries have set. Threads that it starts meanwhile do so for good.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    fegetmode(&before_);
    fesetmode(FE_DFL_MODE);  // NOLINT(performance-no-int-to-ptr)
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { fesetmode(&before_); }

 private:
  femode_t before_{};
};

}  // namespace anyshape::os
