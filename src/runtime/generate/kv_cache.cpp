#include "runtime/generate/kv_cache.h"

#include <algorithm>

namespace anyshape::runtime {
namespace {

constexpr int64_t least_spare_rows = 256;

Tensor allocate(const CachePort& port, const std::shared_ptr<Device>& device, size_t slots,
                int64_t rows) {
  std::vector<int64_t> shape = port.shape;
  if (port.batch_axis >= 0) shape[port.batch_axis] = static_cast<int64_t>(slots);
  if (port.length_axis >= 0) shape[port.length_axis] = rows;
  return make_tensor(device, port.type, std::move(shape));
}

Tensor block_of(Tensor tensor, const CachePort& port, const CacheBlock& block) {
  const auto narrow = [&](int axis, int64_t first, int64_t count) {
    if (axis < 0) return;
    tensor.offset += first * tensor.strides[axis];
    tensor.shape[axis] = count;
  };
  narrow(port.batch_axis, static_cast<int64_t>(block.first_slot),
         static_cast<int64_t>(block.slots));
  narrow(port.length_axis, block.begin, block.end - block.begin);
  return tensor;
}

}  // namespace

KvCache::KvCache(const Decoder& decoder, std::shared_ptr<Device> device, size_t slots)
    : slots(slots), decoder_(&decoder), device_(std::move(device)) {
  for (const CachePort& port : decoder.caches)
    tensors_.push_back(allocate(port, device_, slots, 0));
}

void KvCache::reserve(int64_t rows) {
  if (rows <= capacity_) return;
  const int64_t capacity = std::max(
      rows, std::min(rows + std::max(rows / 2, least_spare_rows), decoder_->context_length));
  CacheBlock used{.slots = slots.size()};
  for (const Slot& slot : slots) {
    if (!slot.tokens.empty()) used.end = std::max(used.end, slot.end());
  }
  // One tensor at a time, so that the cache is never there twice.
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const CachePort& port = decoder_->caches[i];
    if (port.length_axis < 0) continue;
    Tensor larger = allocate(port, device_, slots.size(), capacity);
    if (used.end > 0) copy(block_of(larger, port, used), view(i, used));
    tensors_[i] = std::move(larger);
  }
  capacity_ = capacity;
}

Tensor KvCache::view(size_t port, const CacheBlock& block) const {
  return block_of(tensors_[port], decoder_->caches[port], block);
}

bool KvCache::has_states() const {
  return std::ranges::count(decoder_->caches, -1, &CachePort::length_axis) > 0;
}

size_t KvCache::reusable(size_t slot, std::span<const int64_t> tokens) const {
  const Tokens& held = slots[slot].tokens;
  const size_t common = std::ranges::mismatch(held, tokens).in1 - held.begin();
  return common == held.size() || !has_states() ? common : 0;
}

void KvCache::copy_prefix(size_t slot, const KvCache& source, size_t source_slot, size_t count) {
  const Slot& from = source.slots[source_slot];
  Slot& to = slots[slot];
  const auto rows = static_cast<int64_t>(count);
  for (size_t port = 0; port < tensors_.size(); ++port) {
    copy(view(port, {slot, 1, to.start, to.start + rows}),
         source.view(port, {source_slot, 1, from.start, from.start + rows}));
  }
  to.tokens.assign(from.tokens.begin(), from.tokens.begin() + rows);
}

void KvCache::swap_slots(size_t first, size_t second) {
  if (first == second) return;
  const int64_t end = std::max(slots[first].end(), slots[second].end());
  for (size_t port = 0; port < tensors_.size(); ++port) {
    const Tensor a = view(port, {first, 1, 0, end});
    const Tensor b = view(port, {second, 1, 0, end});
    const Tensor held = make_unwritten_tensor(device_, a.type, a.shape);
    copy(held, a);
    copy(a, b);
    copy(b, held);
  }
  std::swap(slots[first], slots[second]);
}

}  // namespace anyshape::runtime
