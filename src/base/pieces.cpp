#include "base/pieces.h"

#include <algorithm>
#include <vector>

#include "base/os/files.h"
#include "base/os/threads.h"

namespace anyshape {

void read_in_pieces(std::span<const Bytes> blocks,
                    const std::function<void(size_t, size_t, const Bytes&)>& visit) {
  constexpr size_t worth_releasing = size_t{64} << 10U;
  constexpr size_t batch_bytes = 2 * piece_bytes;
  struct Piece {
    size_t block;
    size_t offset;
  };
  std::vector<std::vector<Piece>> batches;
  size_t filled = batch_bytes;
  for (size_t block = 0; block < blocks.size(); ++block) {
    for (size_t offset = 0; offset < blocks[block].size; offset += piece_bytes) {
      if (filled >= batch_bytes) {
        batches.emplace_back();
        filled = 0;
      }
      batches.back().push_back({block, offset});
      filled += std::min(piece_bytes, blocks[block].size - offset);
    }
  }
  os::spread(batches.size(), [&](size_t batch) {
    for (const auto [block, offset] : batches[batch]) {
      const Bytes piece =
          blocks[block].slice(offset, std::min(piece_bytes, blocks[block].size - offset));
      visit(block, offset, piece);
      if (piece.size >= worth_releasing) os::release_pages(piece);
    }
  });
}

}  // namespace anyshape
