#include "base/hash.h"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include "base/hash_avx2.h"
#include "base/os/machine.h"
#include "base/pieces.h"

namespace anyshape {
namespace {

Digest hash_memory(const void* data, size_t size) {
#ifdef __x86_64__
  if (os::x86_64_level() >= 3) {
    Digest digest;
    hash_with_avx2(data, size, digest.high, digest.low);
    return digest;
  }
#endif
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  return {hash.high64, hash.low64};
}

}  // namespace

std::string Digest::text() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest hash_text(std::string_view text) { return hash_memory(text.data(), text.size()); }

std::vector<Digest> checksums(std::span<const Bytes> blocks) {
  std::vector<std::vector<Digest>> pieces;
  pieces.reserve(blocks.size());
  for (const Bytes& block : blocks) {
    pieces.emplace_back((block.size + piece_bytes - 1) / piece_bytes);
  }
  read_in_pieces(blocks, [&](size_t block, size_t offset, const Bytes& piece) {
    pieces[block][offset / piece_bytes] = hash_memory(piece.data, piece.size);
  });
  std::vector<Digest> digests;
  digests.reserve(pieces.size());
  for (const auto& list : pieces) {
    digests.push_back(hash_memory(list.data(), list.size() * sizeof(Digest)));
  }
  return digests;
}

Digest checksum(const Bytes& block) { return checksums({&block, 1})[0]; }

}  // namespace anyshape
