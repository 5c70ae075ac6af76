#pragma once

#include <cstdint>

namespace anyshape {

/// Folds `value` into the hash of an in-memory structure. The same in every process.
inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U + 0x632be59bd9b4e019U;
  return hash ^ (hash >> 29U);
}

}  // namespace anyshape
