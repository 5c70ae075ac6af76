#include "base/os/entropy.h"

#include "base/error.h"
#include "base/os/windows/system.h"
// This needs the types of windows.h.
#include <bcrypt.h>

namespace anyshape::os {

uint64_t random_bits() {
  uint64_t bits = 0;
  if (BCryptGenRandom(nullptr, reinterpret_cast<PUCHAR>(&bits), sizeof bits,
                      BCRYPT_USE_SYSTEM_PREFERRED_RNG) != 0) {
    fail(ErrorCode::unsupported, "the system gives no random numbers");
  }
  return bits;
}

}  // namespace anyshape::os
