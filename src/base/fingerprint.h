#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/bytes.h"

// A fingerprint is a cryptographic hash in hexadecimal: nobody can craft two inputs that share one.
// It names things. The checksums of base/hash.h are faster, and only find damage.

namespace anyshape {

inline constexpr size_t fingerprint_length = 64;

/// Of a list. Where each item ends counts, so the items may hold any bytes.
std::string fingerprint_list(const std::vector<std::string>& items);

/// Of the list of the hashes of its 2 MiB pieces. Large contents are read by several threads, and
/// leave no pages of a mapped file resident.
std::string fingerprint(const Bytes& contents);

}  // namespace anyshape
