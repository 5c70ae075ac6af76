#pragma once

#ifdef _WIN32
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace anyshape::os {

/// While it lives, this thread rounds to nearest, keeps denormals and traps nothing, whatever other
/// libraries have set. Threads that it starts meanwhile do so for good.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
#ifdef _WIN32
  DefaultFloatMode() : before_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatMode() { _mm_setcsr(before_); }

 private:
  unsigned before_;
#else
  DefaultFloatMode() {
    fegetmode(&before_);
    fesetmode(FE_DFL_MODE);  // NOLINT(performance-no-int-to-ptr)
  }
  ~DefaultFloatMode() { fesetmode(&before_); }

 private:
  femode_t before_{};
#endif
};

}  // namespace anyshape::os
