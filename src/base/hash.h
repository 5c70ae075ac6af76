#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace anyshape {

/// A 128-bit XXH3 hash. It detects accidents, not forgery.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  /// 32 hexadecimal digits.
  std::string text() const;
  auto operator<=>(const Digest&) const = default;
};

Digest hash_text(std::string_view text);

/// The checksum of each of `blocks`: the hash of the hashes of its 2 MiB pieces. Large ones are
/// read by several threads, and leave no pages of a mapped file resident.
std::vector<Digest> checksums(std::span<const Bytes> blocks);
Digest checksum(const Bytes& block);

}  // namespace anyshape
