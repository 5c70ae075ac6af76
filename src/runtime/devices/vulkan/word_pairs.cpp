#include "runtime/devices/vulkan/word_pairs.h"

#include <spirv/unified1/GLSL.std.450.h>

namespace anyshape::runtime::vulkan {

using Id = WordPairs::Id;
using Pair = WordPairs::Pair;

WordPairs::WordPairs(const Ids& ids) : ids_(ids) {
  for (Id* type : {&ids_.boolean, &ids_.word, &ids_.vector, &product_type_}) {
    if (*type == 0) *type = ids_.next++;
  }
  append(declarations, SpvOpTypeBool, {ids_.boolean});
  append(declarations, SpvOpTypeInt, {ids_.word, 32, 0});
  append(declarations, SpvOpTypeVector, {ids_.vector, ids_.word, 2});
  append(declarations, SpvOpTypeStruct, {product_type_, ids_.word, ids_.word});
}

void WordPairs::append(Words& section, SpvOp op, const Words& operands) {
  section.push_back((static_cast<uint32_t>(operands.size() + 1) << SpvWordCountShift) | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

Id WordPairs::constant(Id type, const Words& value) {
  Id& id = constants_[{type, value}];
  if (id == 0) {
    id = ids_.next++;
    Words operands{type, id};
    for (const uint32_t part : value) operands.push_back(part);
    append(declarations, SpvOpConstant, operands);
  }
  return id;
}

Id WordPairs::power_of_two(Float type, int exponent) {
  if (type.width == 32) return constant(type.type, {static_cast<uint32_t>(127 + exponent) << 23U});
  return constant(type.type, {0, static_cast<uint32_t>(1023 + exponent) << 20U});
}

Id WordPairs::emit(SpvOp op, Id type, std::initializer_list<uint32_t> operands) {
  Words all{type, ids_.next};
  for (const uint32_t operand : operands) all.push_back(operand);
  append(code, op, all);
  return ids_.next++;
}

Pair WordPairs::split(Id vector) {
  return {apply(SpvOpCompositeExtract, vector, 0), apply(SpvOpCompositeExtract, vector, 1)};
}

Pair WordPairs::extend(Id low, bool is_signed) {
  return {low, is_signed ? apply(SpvOpShiftRightArithmetic, low, word(31)) : word(0)};
}

Id WordPairs::select(Id condition, Id then, Id otherwise) {
  return emit(SpvOpSelect, ids_.word, {condition, then, otherwise});
}

Pair WordPairs::select(Id condition, Pair then, Pair otherwise) {
  return {select(condition, then.low, otherwise.low), select(condition, then.high, otherwise.high)};
}

Id WordPairs::highest_bit(Id value) {
  return emit(SpvOpExtInst, ids_.word, {ids_.glsl, GLSLstd450FindUMsb, value});
}

Id WordPairs::is_equal(Pair a, Pair b) {
  return emit(SpvOpLogicalAnd, ids_.boolean,
              {test(SpvOpIEqual, a.low, b.low), test(SpvOpIEqual, a.high, b.high)});
}

Id WordPairs::is_less(Pair a, Pair b, bool is_signed) {
  return emit(SpvOpSelect, ids_.boolean,
              {test(SpvOpIEqual, a.high, b.high), test(SpvOpULessThan, a.low, b.low),
               test(is_signed ? SpvOpSLessThan : SpvOpULessThan, a.high, b.high)});
}

Pair WordPairs::add(Pair a, Pair b) {
  const Id low = apply(SpvOpIAdd, a.low, b.low);
  const Id carry = one_if(test(SpvOpULessThan, low, a.low));
  return {low, apply(SpvOpIAdd, apply(SpvOpIAdd, a.high, b.high), carry)};
}

Pair WordPairs::subtract(Pair a, Pair b) {
  const Id borrow = one_if(test(SpvOpULessThan, a.low, b.low));
  return {apply(SpvOpISub, a.low, b.low),
          apply(SpvOpISub, apply(SpvOpISub, a.high, b.high), borrow)};
}

Pair WordPairs::multiply(Pair a, Pair b) {
  const Pair lows = split(emit(SpvOpUMulExtended, product_type_, {a.low, b.low}));
  const Id first = apply(SpvOpIMul, a.low, b.high);
  const Id crossed = apply(SpvOpIAdd, first, apply(SpvOpIMul, a.high, b.low));
  return {lows.low, apply(SpvOpIAdd, lows.high, crossed)};
}

// The bits that cross between the words move in two steps, since a shift by 32 is undefined.
Pair WordPairs::shift_left(Pair a, Id count) {
  const Id within = apply(SpvOpBitwiseAnd, count, word(31));
  const Id rest = apply(SpvOpBitwiseXor, within, word(31));
  const Id crossing =
      apply(SpvOpShiftRightLogical, apply(SpvOpShiftRightLogical, a.low, word(1)), rest);
  const Id low = apply(SpvOpShiftLeftLogical, a.low, within);
  const Id high = apply(SpvOpBitwiseOr, apply(SpvOpShiftLeftLogical, a.high, within), crossing);
  return select(test(SpvOpIEqual, count, within), Pair{low, high}, Pair{word(0), low});
}

Pair WordPairs::shift_right(Pair a, Id count, bool is_signed) {
  const Id within = apply(SpvOpBitwiseAnd, count, word(31));
  const Id rest = apply(SpvOpBitwiseXor, within, word(31));
  const Id crossing =
      apply(SpvOpShiftLeftLogical, apply(SpvOpShiftLeftLogical, a.high, word(1)), rest);
  const Id low = apply(SpvOpBitwiseOr, apply(SpvOpShiftRightLogical, a.low, within), crossing);
  const Id high =
      apply(is_signed ? SpvOpShiftRightArithmetic : SpvOpShiftRightLogical, a.high, within);
  const Pair far = extend(high, is_signed);
  return select(test(SpvOpIEqual, count, within), Pair{low, high}, far);
}

// Long division in two digits of 16 bits. The top bit of `divisor` is set, so a digit that is
// estimated from its upper half is at most 2 too large. `a.high` is below `divisor`.
Id WordPairs::divide_by_word(Pair a, Id divisor) {
  const auto upper = [&](Id value) { return apply(SpvOpShiftRightLogical, value, word(16)); };
  const auto lower = [&](Id value) { return apply(SpvOpBitwiseAnd, value, word(0xffff)); };
  const auto append_digit = [&](Id value, Id digit) {
    return apply(SpvOpBitwiseOr, apply(SpvOpShiftLeftLogical, value, word(16)), digit);
  };
  const Pair halves{lower(divisor), upper(divisor)};
  Id remainder = a.high;
  Id quotient = word(0);
  for (const Id next : {upper(a.low), lower(a.low)}) {
    const Id estimate = apply(SpvOpUDiv, remainder, halves.high);
    const Id available =
        append_digit(apply(SpvOpISub, remainder, apply(SpvOpIMul, estimate, halves.high)), next);
    const Id needed = apply(SpvOpIMul, estimate, halves.low);
    const Id is_far = test(SpvOpULessThan, divisor, apply(SpvOpISub, needed, available));
    const Id excess = select(is_far, word(2), word(1));
    const Id is_over = test(SpvOpULessThan, available, needed);
    const Id digit = apply(SpvOpISub, estimate, select(is_over, excess, word(0)));
    const Id taken = apply(SpvOpIMul, digit, divisor);
    remainder = apply(SpvOpISub, append_digit(remainder, next), taken);
    quotient = append_digit(quotient, digit);
  }
  return quotient;
}

// A divisor of one word gives each word of the quotient in turn. For a longer one the quotient has
// one word, which half of `a` over the divisor's leading 32 bits gives to within 1.
Pair WordPairs::divide_unsigned(Pair a, Pair b) {
  const Id zero = word(0);
  const Id is_short = test(SpvOpIEqual, b.high, zero);
  const Id leading = select(is_short, b.low, b.high);
  const Id top = highest_bit(leading);
  const Id unused = apply(SpvOpISub, word(31), top);
  const Pair normal = shift_left(b, unused);

  const Id high = apply(SpvOpUDiv, a.high, leading);
  const Id remainder = apply(SpvOpISub, a.high, apply(SpvOpIMul, high, leading));
  const Pair half = shift_right(a, word(1), false);
  const Pair dividend = select(is_short, shift_left({a.low, remainder}, unused), half);
  const Id low = divide_by_word(dividend, select(is_short, normal.low, normal.high));

  const Id above = apply(SpvOpShiftRightLogical, low, top);
  const Id below = apply(SpvOpISub, above, one_if(test(SpvOpINotEqual, above, zero)));
  const Id is_right = is_less(subtract(a, multiply({below, zero}, b)), b, false);
  const Id exact = select(is_right, below, apply(SpvOpIAdd, below, word(1)));
  return select(is_short, Pair{low, high}, Pair{exact, zero});
}

Pair WordPairs::divide(Pair a, Pair b, bool is_signed) {
  if (!is_signed) return divide_unsigned(a, b);
  const Pair dividend = magnitude(a);
  const Pair quotient = divide_unsigned(dividend, magnitude(b));
  const Id signs_differ = test(SpvOpSLessThan, apply(SpvOpBitwiseXor, a.high, b.high), word(0));
  return select(signs_differ, negate(quotient), quotient);
}

Id WordPairs::unsigned_to_float(Pair a, Float result) {
  const auto converted = [&](Id value) { return emit(SpvOpConvertUToF, result.type, {value}); };
  if (result.width == 64) {
    const Id high = emit(SpvOpFMul, result.type, {converted(a.high), power_of_two(result, 32)});
    return emit(SpvOpFAdd, result.type, {high, converted(a.low)});
  }
  // The leading 32 bits, with a sticky bit for the others, round as the whole does.
  const Id dropped = apply(SpvOpIAdd, highest_bit(a.high), word(1));
  const Pair kept = shift_right(a, dropped, false);
  const Id sticky = one_if(test(SpvOpINotEqual, shift_left(kept, dropped).low, a.low));
  const Id exponent = apply(SpvOpIAdd, dropped, word(127));
  const Id scale =
      emit(SpvOpBitcast, result.type, {apply(SpvOpShiftLeftLogical, exponent, word(23))});
  return emit(SpvOpFMul, result.type, {converted(apply(SpvOpBitwiseOr, kept.low, sticky)), scale});
}

Id WordPairs::to_float(Pair a, bool is_signed, Float result) {
  if (!is_signed) return unsigned_to_float(a, result);
  const Id size = unsigned_to_float(magnitude(a), result);
  return emit(SpvOpSelect, result.type,
              {is_negative(a), emit(SpvOpFNegate, result.type, {size}), size});
}

// Each step is exact: the high word has no more significant bits than the float that it came from.
Pair WordPairs::from_float(Id value, Float type) {
  const Id size = emit(SpvOpExtInst, type.type, {ids_.glsl, GLSLstd450FAbs, value});
  const Id high = emit(SpvOpConvertFToU, ids_.word,
                       {emit(SpvOpFMul, type.type, {size, power_of_two(type, -32)})});
  const Id taken = emit(SpvOpFMul, type.type,
                        {emit(SpvOpConvertUToF, type.type, {high}), power_of_two(type, 32)});
  const Id low = emit(SpvOpConvertFToU, ids_.word, {emit(SpvOpFSub, type.type, {size, taken})});
  const Pair whole{low, high};
  const Id has_sign = test(SpvOpFOrdLessThan, value, size);
  return select(has_sign, negate(whole), whole);
}

}  // namespace anyshape::runtime::vulkan
