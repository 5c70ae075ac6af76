#include "ordered/entry.h"

namespace anyshape::ordered {
namespace {

using tensor::apply;
using tensor::cast;
using tensor::constant_bits;
using tensor::ScalarOp;

/// A u32 or u64 that is ordered as `key` is.
Scalar ordinal(const Scalar& key) {
  if (is_narrow(key->type)) return ordinal(cast(DType::f32, key));
  const bool is_wide = size_of(key->type) == 8;
  const DType type = is_wide ? DType::u64 : DType::u32;
  const uint64_t top = uint64_t{1} << (is_wide ? 63U : 31U);
  const Scalar sign = constant_bits(type, top);
  if (is_signed_integer(key->type)) return apply(ScalarOp::bit_xor, {cast(type, key), sign});
  if (!is_float(key->type)) return cast(type, key);

  // Only integer operations, since a GPU's may flush denormals or assume that there is no NaN.
  const Scalar bits = tensor::bitcast(type, key);
  const Scalar magnitude = apply(ScalarOp::bit_and, {bits, constant_bits(type, top - 1)});
  const Scalar infinity = tensor::bitcast(type, tensor::identity(Reducer::min, key->type));
  const Scalar number =
      tensor::select(apply(ScalarOp::less, {bits, sign}), sign + magnitude, sign - magnitude);
  return tensor::select(apply(ScalarOp::less, {infinity, magnitude}),
                        constant_bits(type, top | (top - 1)), number);
}

}  // namespace

Scalar Entry::position() const { return cast(DType::i32, words.back()); }

int entry_words(DType key_type) { return size_of(key_type) == 8 ? 2 : 1; }

Entry make_entry(const Scalar& key, const Expr& position, bool descending) {
  Scalar high = ordinal(key);
  if (descending) high = apply(ScalarOp::bit_not, {high});
  const Scalar low = cast(DType::u64, tensor::index_value(position));
  if (high->type == DType::u64) return {{high, low}};
  high = apply(ScalarOp::shift_left, {cast(DType::u64, high), constant_bits(DType::u64, 32)});
  return {{apply(ScalarOp::bit_or, {high, low})}};
}

Entry last_entry(int words) {
  return {std::vector<Scalar>(words, constant_bits(DType::u64, UINT64_MAX))};
}

Scalar precedes(const Entry& a, const Entry& b) {
  Scalar first = apply(ScalarOp::less, {a.words[0], b.words[0]});
  if (a.words.size() == 1) return first;
  return tensor::select(apply(ScalarOp::equal, {a.words[0], b.words[0]}),
                        apply(ScalarOp::less, {a.words[1], b.words[1]}), first);
}

Entry select(const Scalar& condition, const Entry& then, const Entry& otherwise) {
  Entry result;
  for (size_t word = 0; word < then.words.size(); ++word) {
    result.words.push_back(tensor::select(condition, then.words[word], otherwise.words[word]));
  }
  return result;
}

Entry Entries::at(const Expr& index, const Guards& guards) const {
  Entry entry = last_entry(words);
  for (int word = 0; word < words; ++word) {
    entry.words[word] = buffer.at(index * words + word, guards, entry.words[word]);
  }
  return entry;
}

Entries allocate_entries(Writer& writer, int words, int64_t count, MemorySpace space) {
  return {writer.allocate("entries", DType::u64, count * words, space), words};
}

void store(Writer& writer, const Entries& entries, const Expr& index, const Entry& entry,
           const Guards& guards) {
  for (int word = 0; word < entries.words; ++word) {
    writer.store(entries.buffer, index * entries.words + word, entry.words[word], Reducer::none,
                 guards);
  }
}

Entry hold(Writer& writer, const Entry& entry) {
  const Entries held = allocate_entries(writer, static_cast<int>(entry.words.size()), 1);
  store(writer, held, 0, entry);
  return held.at(0);
}

void put_in_order(Writer& writer, const Entries& low_entries, const Expr& low,
                  const Entries& high_entries, const Expr& high) {
  const Entry a = hold(writer, low_entries.at(low));
  const Entry b = hold(writer, high_entries.at(high));
  store(writer, low_entries, low, select(precedes(a, b), a, b));
  store(writer, high_entries, high, select(precedes(a, b), b, a));
}

}  // namespace anyshape::ordered
