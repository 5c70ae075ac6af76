#pragma once

#include <span>
#include <vector>

#include "runtime/generate/decoder.h"
#include "runtime/tensor.h"

namespace anyshape::runtime {

using Tokens = std::vector<int64_t>;

/// A range of the rows of some neighbouring slots.
struct CacheBlock {
  size_t first_slot = 0;
  size_t slots = 1;
  int64_t begin = 0;
  int64_t end = 0;
};

/// A decoder's caches on its device, with a slot for each sequence of a batch.
class KvCache {
 public:
  struct Slot {
    int64_t start = 0;  ///< The row of its first token. Padding lies before that.
    Tokens tokens;      ///< Those that it holds.

    int64_t end() const { return start + std::ssize(tokens); }
  };

  /// Empty, and filled with zeros. `decoder` must outlive this.
  KvCache(const Decoder& decoder, std::shared_ptr<Device> device, size_t slots);

  std::vector<Slot> slots;

  /// Makes room for `rows` in each slot, and for some more.
  void reserve(int64_t rows);
  /// A view of the decoder's cache number `port`. A state has no rows, and is given whole.
  Tensor view(size_t port, const CacheBlock& block) const;

  /// How many of the first `tokens` can be taken from `slot`.
  size_t reusable(size_t slot, std::span<const int64_t> tokens) const;
  /// Gives `slot`, which has room for them, the first `count` tokens of a slot of `source`.
  void copy_prefix(size_t slot, const KvCache& source, size_t source_slot, size_t count);
  void swap_slots(size_t first, size_t second);
  /// Whether a step changes what earlier ones have stored.
  bool has_states() const;

 private:
  const Decoder* decoder_;
  std::shared_ptr<Device> device_;
  std::vector<Tensor> tensors_;
  int64_t capacity_ = 0;
};

}  // namespace anyshape::runtime
