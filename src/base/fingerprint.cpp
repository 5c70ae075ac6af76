#include "base/fingerprint.h"

#include <fmt/core.h>

#include "base/blake2b.h"
#include "base/pieces.h"

namespace anyshape {

std::string fingerprint_list(const std::vector<std::string>& items) {
  std::string framed;
  for (const std::string& item : items) framed += std::to_string(item.size()) + ':' + item;
  std::string text;
  for (const char byte : blake2b(framed)) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return text;
}

std::string fingerprint(const Bytes& contents) {
  std::vector<std::string> hashes((contents.size + piece_bytes - 1) / piece_bytes,
                                  std::string(sizeof(Blake2b), '\0'));
  read_in_pieces({&contents, 1}, [&](size_t /*block*/, size_t offset, const Bytes& piece) {
    const Blake2b hash = blake2b(piece.text());
    hashes[offset / piece_bytes].assign(hash.data(), hash.size());
  });
  return fingerprint_list(hashes);
}

}  // namespace anyshape
