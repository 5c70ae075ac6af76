#pragma once

#include "ordered/writer.h"

namespace anyshape::ordered {

/// An element's key and position, as one or two u64 words that compare in lexicographic order. No
/// two entries of a row are equal, so every way of sorting them is stable.
struct Entry {
  std::vector<Scalar> words;

  Scalar position() const;  ///< As an i32.
};

int entry_words(DType key_type);
Entry make_entry(const Scalar& key, const Expr& position, bool descending);
/// Greater than every element's entry.
Entry last_entry(int words);
Scalar precedes(const Entry& a, const Entry& b);
Entry select(const Scalar& condition, const Entry& then, const Entry& otherwise);

/// A buffer of entries.
struct Entries {
  Buffer buffer;
  int words = 1;

  /// The last entry, unless all guards are ≥ 0.
  Entry at(const Expr& index, const Guards& guards = {}) const;
};

Entries allocate_entries(Writer& writer, int words, int64_t count,
                         MemorySpace space = MemorySpace::private_);
/// `entry` must not depend on the place that it goes to.
void store(Writer& writer, const Entries& entries, const Expr& index, const Entry& entry,
           const Guards& guards = {});
/// A private copy, which later stores do not change.
Entry hold(Writer& writer, const Entry& entry);
/// Exchanges two entries unless they are in order.
void put_in_order(Writer& writer, const Entries& low_entries, const Expr& low,
                  const Entries& high_entries, const Expr& high);

}  // namespace anyshape::ordered
