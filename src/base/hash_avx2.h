#pragma once

#include <cstddef>
#include <cstdint>

namespace anyshape {

/// XXH3's 128 bits, for x86-64 processors with AVX2.
void hash_with_avx2(const void* data, size_t size, uint64_t& high, uint64_t& low);

}  // namespace anyshape
