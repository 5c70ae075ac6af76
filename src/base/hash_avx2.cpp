// Compiled with AVX2, so it includes no inline function that another file might share.

#include "base/hash_avx2.h"

#ifdef __x86_64__
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace anyshape {

void hash_with_avx2(const void* data, size_t size, uint64_t& high, uint64_t& low) {
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  high = hash.high64;
  low = hash.low64;
}

}  // namespace anyshape
#endif
