#pragma once

#include <spirv/unified1/spirv.h>

#include <cstdint>
#include <initializer_list>
#include <map>
#include <vector>

namespace anyshape::runtime::vulkan {

/// Writes SPIR-V that computes on 64-bit integers as pairs of 32-bit words. It has no branches or
/// loops, so it can stand wherever one instruction did, and takes nothing from a driver's limit on
/// iterations.
class WordPairs {
 public:
  using Id = uint32_t;
  using Words = std::vector<uint32_t>;

  struct Pair {
    Id low = 0;
    Id high = 0;
  };

  /// What the shader already has. A type that is 0 gets a new id.
  struct Ids {
    Id next = 0;
    Id glsl = 0;
    Id boolean = 0;
    Id word = 0;
    Id vector = 0;  ///< Of two words, which is how a pair is held and stored.
  };

  /// The types of `ids` come first in `declarations`.
  explicit WordPairs(const Ids& ids);

  const Ids& ids() const { return ids_; }
  static void append(Words& section, SpvOp op, const Words& operands);
  Id word(uint32_t value) { return constant(ids_.word, {value}); }
  Id emit(SpvOp op, Id type, std::initializer_list<uint32_t> operands);

  Pair split(Id vector);
  Pair extend(Id low, bool is_signed);
  Pair select(Id condition, Pair then, Pair otherwise);

  Id is_equal(Pair a, Pair b);
  Id is_less(Pair a, Pair b, bool is_signed);

  Pair add(Pair a, Pair b);
  Pair subtract(Pair a, Pair b);
  Pair negate(Pair a) { return subtract({word(0), word(0)}, a); }
  Pair magnitude(Pair a) { return select(is_negative(a), negate(a), a); }
  Pair multiply(Pair a, Pair b);
  /// Rounds towards zero. `b` is not 0.
  Pair divide(Pair a, Pair b, bool is_signed);
  /// `count` is a word below 64.
  Pair shift_left(Pair a, Id count);
  Pair shift_right(Pair a, Id count, bool is_signed);

  struct Float {
    Id type = 0;
    uint32_t width = 0;  ///< 32 or 64.
  };
  /// Rounds once.
  Id to_float(Pair a, bool is_signed, Float result);
  /// Truncates a `value` that is in range.
  Pair from_float(Id value, Float type);

  Words declarations;
  Words code;

 private:
  Id constant(Id type, const Words& value);
  Id power_of_two(Float type, int exponent);
  Id apply(SpvOp op, Id a, Id b) { return emit(op, ids_.word, {a, b}); }
  Id test(SpvOp op, Id a, Id b) { return emit(op, ids_.boolean, {a, b}); }
  Id select(Id condition, Id then, Id otherwise);
  Id one_if(Id condition) { return select(condition, word(1), word(0)); }
  Id is_negative(Pair a) { return test(SpvOpSLessThan, a.high, word(0)); }
  /// −1 for 0.
  Id highest_bit(Id value);
  Id divide_by_word(Pair a, Id divisor);
  Pair divide_unsigned(Pair a, Pair b);
  Id unsigned_to_float(Pair a, Float result);

  Ids ids_;
  Id product_type_ = 0;
  std::map<std::pair<Id, Words>, Id> constants_;
};

}  // namespace anyshape::runtime::vulkan
