#include "spirv/arithmetic.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <cmath>
#include <limits>

#include "base/error.h"
#include "spirv/float16.h"
#include "tensor/arithmetic.h"
#include "tensor/operations.h"

namespace anyshape::spirv {

using tensor::Reducer;
using tensor::ScalarOp;

namespace {

constexpr DType boolean = DType::boolean;

Id number(Builder& builder, DType type, double value) {
  return builder.constant(type, tensor::constant(type, value)->bits);
}

// Wraps an 8- or 16-bit result to its type, by zero- or sign-extending its low bits in the 32-bit
// register.
Id wrap(Builder& builder, DType type, Id value) {
  const uint32_t width = 8 * size_of(type);
  if (width >= 32) return value;
  if (!is_signed_integer(type)) {
    return builder.pure(spv::OpBitwiseAnd, type, {value, builder.word((1U << width) - 1)});
  }
  const Id unused = builder.word(32 - width);
  return builder.pure(spv::OpShiftRightArithmetic, type,
                      {builder.pure(spv::OpShiftLeftLogical, type, {value, unused}), unused});
}

// SPIR-V leaves the conversion of an out-of-range value undefined, so only values in range are
// converted.
Id emit_saturating_cast(Builder& builder, DType to, DType from, Id value) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Id result = builder.constant(to, 0);
  Id is_inside = 0;
  for (const bool is_upper : {false, true}) {
    const tensor::Scalar limit = tensor::constant(to, is_upper ? infinity : -infinity);
    const Id edge = builder.constant(from, tensor::cast(from, limit)->bits);
    const Words ordered = is_upper ? Words{value, edge} : Words{edge, value};
    const Id is_short = builder.pure(spv::OpFOrdLessThan, boolean, ordered);
    is_inside =
        is_upper ? builder.pure(spv::OpLogicalAnd, boolean, {is_inside, is_short}) : is_short;
    result = builder.select(to, builder.pure(spv::OpFOrdGreaterThanEqual, boolean, ordered),
                            builder.constant(to, limit->bits), result);
  }
  const Id safe = builder.select(from, is_inside, value, builder.constant(from, 0));
  const spv::Op convert = is_signed_integer(to) ? spv::OpConvertFToS : spv::OpConvertFToU;
  return builder.select(to, is_inside, builder.pure(convert, to, {safe}), result);
}

// A min or max that propagates NaN. GLSL's FMin and FMax may give either operand if one is NaN.
Id emit_float_min_max(Builder& builder, bool is_min, DType type, Id a, Id b) {
  const auto is_number = [&](Id value) {
    const auto bits = builder.constant_bits(value);
    return bits && !std::isnan(tensor::to_double(type, *bits));
  };
  const Words ordered = is_min ? Words{a, b} : Words{b, a};
  if (is_number(b)) {
    return builder.select(type, builder.pure(spv::OpFUnordLessThan, boolean, ordered), a, b);
  }
  Id a_wins = builder.pure(spv::OpFOrdLessThan, boolean, ordered);
  if (!is_number(a)) {
    a_wins =
        builder.pure(spv::OpLogicalOr, boolean, {a_wins, builder.pure(spv::OpIsNan, boolean, {a})});
  }
  return builder.select(type, a_wins, a, b);
}

// lavapipe's RoundEven of a double takes 1.5 to 1, and −0 to 0.
Id emit_round(Builder& builder, DType type, Id value) {
  if (type == DType::f32) return builder.extended(GLSLstd450RoundEven, type, {value});
  const Id zero = builder.constant(type, 0);
  const Id half = number(builder, type, 0.5);
  const auto floor = [&](Id x) { return builder.extended(GLSLstd450Floor, type, {x}); };
  const auto test = [&](spv::Op op, Id a, Id b) { return builder.pure(op, boolean, {a, b}); };
  const Id magnitude = builder.extended(GLSLstd450FAbs, type, {value});
  const Id below = floor(magnitude);
  const Id fraction = builder.pure(spv::OpFSub, type, {magnitude, below});
  const Id halved = builder.pure(spv::OpFMul, type, {below, half});
  const Id goes_up = builder.select(boolean, test(spv::OpFOrdEqual, fraction, half),
                                    test(spv::OpFOrdLessThan, floor(halved), halved),
                                    test(spv::OpFOrdLessThan, half, fraction));
  const Id above = builder.pure(spv::OpFAdd, type, {below, number(builder, type, 1)});
  Id rounded = builder.select(type, goes_up, above, below);
  rounded = builder.select(type, test(spv::OpFOrdLessThan, value, zero),
                           builder.pure(spv::OpFNegate, type, {rounded}), rounded);
  return builder.select(type, test(spv::OpFOrdEqual, value, zero), value, rounded);
}

Id emit_float(Builder& builder, ScalarOp op, DType type, const Words& operands) {
  switch (op) {
    case ScalarOp::neg:
      return builder.pure(spv::OpFNegate, type, operands);
    case ScalarOp::abs:
      return builder.extended(GLSLstd450FAbs, type, operands);
    case ScalarOp::floor:
      return builder.extended(GLSLstd450Floor, type, operands);
    case ScalarOp::ceil:
      return builder.extended(GLSLstd450Ceil, type, operands);
    case ScalarOp::round:
      return emit_round(builder, type, operands[0]);
    case ScalarOp::sqrt:
      return builder.extended(GLSLstd450Sqrt, type, operands);
    case ScalarOp::exp:  // See kernel/math/estimates.h.
      return builder.extended(GLSLstd450Exp, type, operands);
    case ScalarOp::pow:  // Only finalised code uses its result; see kernel/math/division.h.
      return builder.extended(GLSLstd450Pow, type, operands);
    case ScalarOp::multiply_add:
      return builder.extended(GLSLstd450Fma, type, operands);
    case ScalarOp::add:
      return builder.pure(spv::OpFAdd, type, operands);
    case ScalarOp::sub:
      return builder.pure(spv::OpFSub, type, operands);
    case ScalarOp::mul:
      return builder.pure(spv::OpFMul, type, operands);
    case ScalarOp::div:
      return builder.pure(spv::OpFDiv, type, operands);
    case ScalarOp::min:
    case ScalarOp::max:
      return emit_float_min_max(builder, op == ScalarOp::min, type, operands[0], operands[1]);
    case ScalarOp::equal:
      return builder.pure(spv::OpFOrdEqual, boolean, operands);
    case ScalarOp::less:
      return builder.pure(spv::OpFOrdLessThan, boolean, operands);
    case ScalarOp::less_equal:
      return builder.pure(spv::OpFOrdLessThanEqual, boolean, operands);
    default:
      internal_error("operation {} has no form in SPIR-V for floats", static_cast<int>(op));
  }
}

// The divisors with undefined results, 0 and −1, are replaced by 1, and the result is corrected
// afterwards. Vulkan leaves OpSRem of a negative number undefined too.
Id emit_integer_division(Builder& builder, bool is_remainder, DType type, Id a, Id b) {
  const bool is_signed = is_signed_integer(type);
  const Id zero = builder.constant(type, 0);
  const Id one = builder.constant(type, 1);
  const Id by_zero = builder.pure(spv::OpIEqual, boolean, {b, zero});
  Id divisor = builder.select(type, by_zero, one, b);
  if (!is_signed) {
    if (is_remainder) return builder.pure(spv::OpUMod, type, {a, divisor});
    return builder.select(type, by_zero, zero, builder.pure(spv::OpUDiv, type, {a, divisor}));
  }
  const Id by_minus_one = builder.pure(spv::OpIEqual, boolean, {b, number(builder, type, -1)});
  divisor = builder.select(type, by_minus_one, one, divisor);
  Id quotient = builder.pure(spv::OpSDiv, type, {a, divisor});
  if (is_remainder) {
    return builder.pure(spv::OpISub, type,
                        {a, builder.pure(spv::OpIMul, type, {quotient, divisor})});
  }
  quotient = builder.select(type, by_minus_one, builder.pure(spv::OpSNegate, type, {a}), quotient);
  return wrap(builder, type, builder.select(type, by_zero, zero, quotient));
}

Id emit_integer(Builder& builder, ScalarOp op, DType type, const Words& operands) {
  const bool is_signed = is_signed_integer(type);
  const Id a = operands.front();
  const Id b = operands.back();
  const auto wrapped = [&](spv::Op code, const Words& arguments) {
    return wrap(builder, type, builder.pure(code, type, arguments));
  };
  const auto shift_count = [&] {
    const uint64_t mask = 8 * size_of(type) - 1;
    if (const auto count = builder.constant_bits(b)) return builder.constant(type, *count & mask);
    return builder.pure(spv::OpBitwiseAnd, type, {b, builder.constant(type, mask)});
  };
  switch (op) {
    case ScalarOp::neg:
      return wrapped(spv::OpSNegate, operands);
    case ScalarOp::abs:
      return is_signed ? wrap(builder, type, builder.extended(GLSLstd450SAbs, type, operands)) : a;
    case ScalarOp::bit_not:
      return wrapped(spv::OpNot, operands);
    case ScalarOp::floor:
    case ScalarOp::ceil:
    case ScalarOp::round:
      return a;
    case ScalarOp::add:
      return wrapped(spv::OpIAdd, operands);
    case ScalarOp::sub:
      return wrapped(spv::OpISub, operands);
    case ScalarOp::mul:
      return wrapped(spv::OpIMul, operands);
    case ScalarOp::multiply_add:
      return wrapped(spv::OpIAdd, {builder.pure(spv::OpIMul, type, {a, operands[1]}), b});
    case ScalarOp::div:
    case ScalarOp::rem:
      return emit_integer_division(builder, op == ScalarOp::rem, type, a, b);
    case ScalarOp::min:
      return builder.extended(is_signed ? GLSLstd450SMin : GLSLstd450UMin, type, operands);
    case ScalarOp::max:
      return builder.extended(is_signed ? GLSLstd450SMax : GLSLstd450UMax, type, operands);
    case ScalarOp::bit_and:
      return builder.pure(spv::OpBitwiseAnd, type, operands);
    case ScalarOp::bit_or:
      return builder.pure(spv::OpBitwiseOr, type, operands);
    case ScalarOp::bit_xor:
      return builder.pure(spv::OpBitwiseXor, type, operands);
    case ScalarOp::shift_left:
      return wrapped(spv::OpShiftLeftLogical, {a, shift_count()});
    case ScalarOp::shift_right:
      return builder.pure(is_signed ? spv::OpShiftRightArithmetic : spv::OpShiftRightLogical, type,
                          {a, shift_count()});
    case ScalarOp::equal:
      return builder.pure(spv::OpIEqual, boolean, operands);
    case ScalarOp::less:
      return builder.pure(is_signed ? spv::OpSLessThan : spv::OpULessThan, boolean, operands);
    case ScalarOp::less_equal:
      return builder.pure(is_signed ? spv::OpSLessThanEqual : spv::OpULessThanEqual, boolean,
                          operands);
    default:
      internal_error("operation {} has no form in SPIR-V for integers", static_cast<int>(op));
  }
}

// A bool is an unsigned integer of one bit.
Id emit_logical(Builder& builder, ScalarOp op, const Words& operands) {
  const Id a = operands.front();
  const Id b = operands.back();
  switch (op) {
    case ScalarOp::bit_not:
      return builder.pure(spv::OpLogicalNot, boolean, operands);
    case ScalarOp::mul:
    case ScalarOp::div:
    case ScalarOp::min:
    case ScalarOp::bit_and:
      return builder.pure(spv::OpLogicalAnd, boolean, operands);
    case ScalarOp::max:
    case ScalarOp::bit_or:
      return builder.pure(spv::OpLogicalOr, boolean, operands);
    case ScalarOp::add:
    case ScalarOp::sub:
    case ScalarOp::bit_xor:
      return builder.pure(spv::OpLogicalNotEqual, boolean, operands);
    case ScalarOp::equal:
      return builder.pure(spv::OpLogicalEqual, boolean, operands);
    case ScalarOp::less:
    case ScalarOp::less_equal:
      return builder.pure(op == ScalarOp::less ? spv::OpLogicalAnd : spv::OpLogicalOr, boolean,
                          {builder.pure(spv::OpLogicalNot, boolean, {a}), b});
    case ScalarOp::multiply_add:
      return builder.pure(spv::OpLogicalNotEqual, boolean,
                          {builder.pure(spv::OpLogicalAnd, boolean, {a, operands[1]}), b});
    case ScalarOp::rem:
      return builder.constant(boolean, 0);
    default:  // Negation, rounding and shifts change nothing.
      return a;
  }
}

}  // namespace

Id emit_cast(Builder& builder, DType to, DType from, Id value) {
  if (to == from) return value;
  if (to == boolean) {
    return builder.pure(is_float(from) ? spv::OpFUnordNotEqual : spv::OpINotEqual, boolean,
                        {value, builder.constant(from, 0)});
  }
  if (from == boolean) {
    const Id one = number(builder, to, 1);
    return builder.select(to, value, one, builder.constant(to, 0));
  }
  if (is_float(from)) {
    return is_float(to) ? builder.pure(spv::OpFConvert, to, {value})
                        : emit_saturating_cast(builder, to, from, value);
  }
  const bool is_signed = is_signed_integer(from);
  if (is_float(to)) {
    return builder.pure(is_signed ? spv::OpConvertSToF : spv::OpConvertUToF, to, {value});
  }
  if (builder.type(to) != builder.type(from)) {
    value = builder.pure(is_signed ? spv::OpSConvert : spv::OpUConvert, to, {value});
  }
  return wrap(builder, to, value);
}

Id emit_arithmetic(Builder& builder, ScalarOp op, DType result_type, DType operand_type,
                   const Words& operands) {
  if (op == ScalarOp::select) return builder.pure(spv::OpSelect, result_type, operands);
  if (result_type == DType::f16 || operand_type == DType::f16) {
    return emit_float16_cast(builder, op, result_type, operands[0]);
  }
  if (op == ScalarOp::bitcast && is_float(result_type) != is_float(operand_type)) {
    return builder.pure(spv::OpBitcast, result_type, operands);
  }
  if (op == ScalarOp::cast || op == ScalarOp::bitcast) {
    return emit_cast(builder, result_type, operand_type, operands[0]);
  }
  if (operand_type == boolean) return emit_logical(builder, op, operands);
  return is_float(operand_type) ? emit_float(builder, op, operand_type, operands)
                                : emit_integer(builder, op, operand_type, operands);
}

Id emit_combine(Builder& builder, Reducer reducer, DType type, Id a, Id b) {
  return emit_arithmetic(builder, tensor::operation_of(reducer), type, type, {a, b});
}

}  // namespace anyshape::spirv
