#include "runtime/memory/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/align.h"

namespace anyshape::runtime {
namespace {

constexpr int64_t unplaced = -1;

struct ByteRange {
  int64_t begin;
  int64_t end;
};

int64_t lowest_gap(std::vector<ByteRange>& taken, int64_t size) {
  std::ranges::sort(taken, {}, &ByteRange::begin);
  int64_t offset = 0;
  for (const ByteRange& interval : taken) {
    if (offset + size <= interval.begin) break;
    offset = std::max(offset, interval.end);
  }
  return offset;
}

bool is_free(const std::vector<ByteRange>& taken, int64_t offset, int64_t size) {
  return std::ranges::all_of(taken, [&](const ByteRange& interval) {
    return interval.end <= offset || offset + size <= interval.begin;
  });
}

std::vector<int> positions(size_t count) {
  std::vector<int> list(count);
  std::iota(list.begin(), list.end(), 0);
  return list;
}

}  // namespace

ArenaPlanner::ArenaPlanner(std::vector<Lifetime> lifetimes)
    : lifetimes_(std::move(lifetimes)),
      overlapping_(lifetimes_.size()),
      just_freed_(lifetimes_.size()) {
  constexpr size_t remembered = 3;
  std::vector<int> by_birth = positions(lifetimes_.size());
  std::ranges::stable_sort(by_birth, {}, [&](int buffer) { return lifetimes_[buffer].first; });
  std::multimap<int, int> alive;  // By last use.
  std::vector<int> freed;
  for (const int buffer : by_birth) {
    while (!alive.empty() && alive.begin()->first < lifetimes_[buffer].first) {
      freed.insert(freed.begin(), alive.begin()->second);
      freed.resize(std::min(freed.size(), remembered));
      alive.erase(alive.begin());
    }
    just_freed_[buffer] = freed;
    for (const auto& [last, other] : alive) {
      overlapping_[buffer].push_back(other);
      overlapping_[other].push_back(buffer);
    }
    alive.emplace(lifetimes_[buffer].last, buffer);
  }
}

// Each buffer reuses the address of one that was just freed, which is warm in cache, if it then
// ends within `warm_limit`. Otherwise it takes the lowest free address.
ArenaPlanner::Placement ArenaPlanner::place_in_order(std::span<const int> order,
                                                     std::span<const int64_t> sizes,
                                                     int64_t warm_limit) const {
  Placement placement{std::vector<int64_t>(sizes.size(), unplaced)};
  std::vector<int64_t>& offsets = placement.offsets;
  std::vector<ByteRange> taken;
  for (const int buffer : order) {
    const int64_t size = sizes[buffer];
    taken.clear();
    for (const int other : overlapping_[buffer]) {
      if (offsets[other] != unplaced) {
        taken.push_back({offsets[other], offsets[other] + sizes[other]});
      }
    }
    const auto warm = std::ranges::find_if(just_freed_[buffer], [&](int freed) {
      return offsets[freed] != unplaced && offsets[freed] + size <= warm_limit &&
             is_free(taken, offsets[freed], size);
    });
    offsets[buffer] = warm == just_freed_[buffer].end() ? lowest_gap(taken, size) : offsets[*warm];
    placement.bytes = std::max(placement.bytes, offsets[buffer] + size);
  }
  return placement;
}

// Placing the largest first is usually optimal. If it is not, the buffer that ends highest is moved
// to the front and placement is retried, a few times. `order` becomes the best order found.
ArenaPlanner::Placement ArenaPlanner::tighten(std::vector<int>& order,
                                              std::span<const int64_t> sizes) const {
  constexpr int most_attempts = 12;
  const int64_t least = peak_live_bytes(sizes);
  Placement best = place_in_order(order, sizes, -1);
  const auto is_tight = [&] { return best.bytes - least <= least / 32; };
  if (is_tight()) return best;
  std::vector<int> tried = order;
  Placement last = best;
  for (int attempt = 0; attempt < most_attempts && !is_tight(); ++attempt) {
    const auto highest = std::ranges::max_element(
        tried, {}, [&](int buffer) { return last.offsets[buffer] + sizes[buffer]; });
    std::rotate(tried.begin(), highest, highest + 1);
    last = place_in_order(tried, sizes, -1);
    if (last.bytes >= best.bytes) continue;
    best = last;
    order = tried;
  }
  return best;
}

ArenaPlanner::Placement ArenaPlanner::place(std::span<const int64_t> sizes) const {
  std::vector<int64_t> padded(sizes.begin(), sizes.end());
  for (int64_t& size : padded) size = align_up(size, cache_line_bytes);
  std::vector<int> order = positions(sizes.size());
  std::ranges::stable_sort(order, [&](int a, int b) {
    return padded[a] != padded[b] ? padded[a] > padded[b]
                                  : lifetimes_[a].first < lifetimes_[b].first;
  });
  Placement tight = tighten(order, padded);
  // Memory that was just freed is still in the caches, but is not worth a larger arena.
  Placement warm = place_in_order(order, padded, tight.bytes);
  return warm.bytes <= tight.bytes ? std::move(warm) : std::move(tight);
}

int64_t ArenaPlanner::peak_live_bytes(std::span<const int64_t> sizes) const {
  int64_t peak = 0;
  for (size_t buffer = 0; buffer < sizes.size(); ++buffer) {
    int64_t live = sizes[buffer];
    for (const int other : overlapping_[buffer]) {
      if (lifetimes_[other].first <= lifetimes_[buffer].first) live += sizes[other];
    }
    peak = std::max(peak, live);
  }
  return peak;
}

}  // namespace anyshape::runtime
