#include "base/os/entropy.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace anyshape::os {

uint64_t random_bits() {
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) {
    fail(ErrorCode::unsupported, "the system gives no random numbers: {}", std::strerror(errno));
  }
  return bits;
}

}  // namespace anyshape::os
