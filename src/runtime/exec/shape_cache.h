#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <vector>

namespace anyshape::runtime {

/// A small LRU cache of what has been computed for each set of sizes.
template <typename Sized>
class ShapeCache {
 public:
  static constexpr size_t few = 8;

  /// With `reserves`, the first set takes the storage for all, so that later ones add no memory.
  explicit ShapeCache(bool reserves = false, size_t remembered = few)
      : reserves_(reserves), remembered_(remembered) {}

  /// For a new `key`, calls `fill(sized, latest)`. `sized` may be a forgotten entry, whose storage
  /// it can reuse; `latest` is the one found last, or null. If `fill` throws, this is of no more
  /// use.
  template <typename Fill>
  Sized& find(const std::vector<int64_t>& key, const Fill& fill) {
    auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) {
      const Sized* latest = entries_.empty() ? nullptr : &entries_.front().sized;
      if (entries_.size() < remembered_) entries_.emplace_back();
      found = std::prev(entries_.end());
      found->key = key;
      fill(found->sized, latest);
      if (reserves_) entries_.resize(remembered_, *found);
    }
    entries_.splice(entries_.begin(), entries_, found);
    return found->sized;
  }

 private:
  struct Entry {
    std::vector<int64_t> key;
    Sized sized;
  };
  bool reserves_;
  size_t remembered_;
  std::list<Entry> entries_;  // The latest first.
};

}  // namespace anyshape::runtime
