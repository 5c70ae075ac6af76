#include "native/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tensor/operations.h"

namespace anyshape::native {

using tensor::Reducer;
using tensor::ScalarOp;

namespace {

// A saturating cast of an f32 to a short integer or an i32, by clamping. LLVM's own is scalarised
// on x86.
Ir emit_clamping_cast(const Builder& builder, DType to, Ir value) {
  const int lanes = Builder::lanes_of(value);
  const double values = std::ldexp(1, 8 * size_of(to));
  const double least = is_signed_integer(to) ? -values / 2 : 0;
  const auto number = [&](double x) { return LLVMConstReal(builder.type(DType::f32), x); };
  // The greatest i32 is no f32.
  const double most = std::min<double>(least + values - 1, std::nextafter(0x1p31F, 0.0F));
  // NaN becomes 0. A lower bound of 0 does that, but on AArch64 only to a quiet NaN, as a sum is.
  const bool is_sum =
      LLVMIsAInstruction(value) != nullptr && LLVMGetInstructionOpcode(value) == LLVMFAdd;
  Ir clamped = least == 0 && is_sum
                   ? value
                   : builder.select(builder.compare(LLVMRealORD, value, value), value, number(0));
  for (const auto& [inside, bound] :
       {std::pair(LLVMRealOGT, least), std::pair(LLVMRealOLT, most)}) {
    clamped =
        builder.select(builder.compare(inside, clamped, number(bound)), clamped, number(bound));
  }
  Ir whole = LLVMBuildFPToSI(builder.get(), clamped, builder.type(DType::i32, lanes), "");
  if (to != DType::i32) return LLVMBuildTrunc(builder.get(), whole, builder.type(to, lanes), "");
  return builder.select(builder.compare(LLVMRealOGT, value, number(most)), builder.int32(INT32_MAX),
                        whole);
}

// An f16 is held as its bits.
Ir emit_float16_cast(const Builder& builder, DType to, Ir value) {
  const int lanes = Builder::lanes_of(value);
  LLVMTypeRef half = Builder::widened(LLVMHalfTypeInContext(builder.context()), lanes);
  LLVMTypeRef type = builder.type(to, lanes);
  if (to != DType::f16)
    return LLVMBuildFPExt(builder.get(), LLVMBuildBitCast(builder.get(), value, half, ""), type,
                          "");
  // A NaN loses its payload, as on a processor without the instruction.
  constexpr int32_t quiet_bit = 0x400000;
  Ir bits = LLVMBuildBitCast(builder.get(), value, builder.type(DType::i32, lanes), "");
  Ir nan = builder.binary(LLVMAnd, builder.binary(LLVMOr, bits, builder.int32(quiet_bit)),
                          builder.int32(-quiet_bit));
  value = builder.select(builder.compare(LLVMRealUNO, value, value),
                         LLVMBuildBitCast(builder.get(), nan, LLVMTypeOf(value), ""), value);
  return LLVMBuildBitCast(builder.get(), LLVMBuildFPTrunc(builder.get(), value, half, ""), type,
                          "");
}

Ir emit_cast(const Builder& builder, DType to, DType from, Ir value) {
  LLVMTypeRef type = builder.type(to, Builder::lanes_of(value));
  if (to == DType::f16 || from == DType::f16) return emit_float16_cast(builder, to, value);
  if (to == DType::boolean) {
    Ir zero = LLVMConstNull(LLVMTypeOf(value));
    return is_float(from) ? builder.compare(LLVMRealUNE, value, zero)
                          : builder.compare(LLVMIntNE, value, zero);
  }
  if (is_float(from) && is_float(to)) return LLVMBuildFPCast(builder.get(), value, type, "");
  if (from == DType::f32 && (size_of(to) < 4 || (to == DType::i32 && Builder::lanes_of(value) > 1)))
    return emit_clamping_cast(builder, to, value);
  if (is_float(from)) {
    return builder.intrinsic(is_signed_integer(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                             {type, LLVMTypeOf(value)}, {value});
  }
  const bool is_signed = is_signed_integer(from);
  if (is_float(to)) {
    return LLVMBuildCast(builder.get(), is_signed ? LLVMSIToFP : LLVMUIToFP, value, type, "");
  }
  return LLVMBuildIntCast2(builder.get(), value, type, is_signed ? 1 : 0, "");
}

// A min or max that propagates NaN. `a beyond b ? a : b` is one instruction but gives b if either
// is NaN, so a NaN in `a` takes a second select.
Ir emit_float_min_max(const Builder& builder, LLVMRealPredicate beyond, Ir a, Ir b) {
  if (LLVMIsAConstantFP(b) != nullptr && LLVMIsAConstantFP(a) == nullptr) std::swap(a, b);
  Ir result = builder.select(builder.compare(beyond, a, b), a, b);
  return builder.select(builder.compare(LLVMRealUNO, a, a), a, result);
}

Ir emit_float(const Builder& builder, ScalarOp op, const std::vector<Ir>& operands) {
  switch (op) {
    case ScalarOp::neg:
      return LLVMBuildFNeg(builder.get(), operands[0], "");
    case ScalarOp::abs:
      return builder.elementwise("llvm.fabs", operands);
    case ScalarOp::floor:
      return builder.elementwise("llvm.floor", operands);
    case ScalarOp::ceil:
      return builder.elementwise("llvm.ceil", operands);
    case ScalarOp::round:
      return builder.elementwise("llvm.roundeven", operands);
    case ScalarOp::sqrt:
      return builder.elementwise("llvm.sqrt", operands);
    case ScalarOp::multiply_add:
      return builder.elementwise("llvm.fmuladd", operands);
    case ScalarOp::add:
      return builder.binary(LLVMFAdd, operands[0], operands[1]);
    case ScalarOp::sub:
      return builder.binary(LLVMFSub, operands[0], operands[1]);
    case ScalarOp::mul:
      return builder.binary(LLVMFMul, operands[0], operands[1]);
    case ScalarOp::div:
      return builder.binary(LLVMFDiv, operands[0], operands[1]);
    case ScalarOp::min:
      return emit_float_min_max(builder, LLVMRealOLT, operands[0], operands[1]);
    case ScalarOp::max:
      return emit_float_min_max(builder, LLVMRealOGT, operands[0], operands[1]);
    case ScalarOp::equal:
      return builder.compare(LLVMRealOEQ, operands[0], operands[1]);
    case ScalarOp::less:
      return builder.compare(LLVMRealOLT, operands[0], operands[1]);
    case ScalarOp::less_equal:
      return builder.compare(LLVMRealOLE, operands[0], operands[1]);
    default:
      internal_error("operation {} has no native form for floats", static_cast<int>(op));
  }
}

// The divisors that would trap, 0 and −1, are replaced by 1, and the result is corrected
// afterwards.
Ir emit_integer_division(const Builder& builder, bool is_remainder, bool is_signed, Ir a, Ir b) {
  Ir zero = LLVMConstNull(LLVMTypeOf(b));
  Ir minus_one = LLVMConstAllOnes(LLVMTypeOf(b));
  Ir by_zero = builder.compare(LLVMIntEQ, b, zero);
  Ir by_minus_one = builder.compare(LLVMIntEQ, b, minus_one);
  Ir traps = is_signed ? builder.binary(LLVMOr, by_zero, by_minus_one) : by_zero;
  Ir divisor = builder.select(traps, builder.binary(LLVMSub, zero, minus_one), b);
  if (is_remainder) return builder.binary(is_signed ? LLVMSRem : LLVMURem, a, divisor);
  Ir quotient = builder.binary(is_signed ? LLVMSDiv : LLVMUDiv, a, divisor);
  if (is_signed)
    quotient = builder.select(by_minus_one, builder.binary(LLVMSub, zero, a), quotient);
  return builder.select(by_zero, zero, quotient);
}

Ir emit_integer(const Builder& builder, ScalarOp op, DType type, const std::vector<Ir>& operands) {
  const bool is_signed = is_signed_integer(type);
  Ir a = operands[0];
  Ir b = operands.size() > 1 ? operands[1] : nullptr;
  const auto shift_count = [&] {
    const int width = type == DType::boolean ? 1 : 8 * size_of(type);
    return builder.binary(LLVMAnd, b, builder.constant(builder.type(type), width - 1));
  };
  switch (op) {
    case ScalarOp::neg:
      return LLVMBuildNeg(builder.get(), a, "");
    case ScalarOp::abs:
      return is_signed ? builder.elementwise("llvm.smax", {a, LLVMBuildNeg(builder.get(), a, "")})
                       : a;
    case ScalarOp::bit_not:
      return LLVMBuildNot(builder.get(), a, "");
    case ScalarOp::floor:
    case ScalarOp::ceil:
    case ScalarOp::round:
      return a;
    case ScalarOp::add:
      return builder.binary(LLVMAdd, a, b);
    case ScalarOp::sub:
      return builder.binary(LLVMSub, a, b);
    case ScalarOp::mul:
      return builder.binary(LLVMMul, a, b);
    case ScalarOp::multiply_add:
      return builder.binary(LLVMAdd, builder.binary(LLVMMul, a, b), operands[2]);
    case ScalarOp::div:
    case ScalarOp::rem:
      return emit_integer_division(builder, op == ScalarOp::rem, is_signed, a, b);
    case ScalarOp::min:
      return builder.elementwise(is_signed ? "llvm.smin" : "llvm.umin", operands);
    case ScalarOp::max:
      return builder.elementwise(is_signed ? "llvm.smax" : "llvm.umax", operands);
    case ScalarOp::bit_and:
      return builder.binary(LLVMAnd, a, b);
    case ScalarOp::bit_or:
      return builder.binary(LLVMOr, a, b);
    case ScalarOp::bit_xor:
      return builder.binary(LLVMXor, a, b);
    case ScalarOp::shift_left:
      return builder.binary(LLVMShl, a, shift_count());
    case ScalarOp::shift_right:
      return builder.binary(is_signed ? LLVMAShr : LLVMLShr, a, shift_count());
    case ScalarOp::equal:
      return builder.compare(LLVMIntEQ, a, b);
    case ScalarOp::less:
      return builder.compare(is_signed ? LLVMIntSLT : LLVMIntULT, a, b);
    case ScalarOp::less_equal:
      return builder.compare(is_signed ? LLVMIntSLE : LLVMIntULE, a, b);
    default:
      internal_error("operation {} has no native form for integers", static_cast<int>(op));
  }
}

}  // namespace

Ir emit_arithmetic(const Builder& builder, ScalarOp op, DType result_type, DType operand_type,
                   const std::vector<Ir>& operands) {
  switch (op) {
    case ScalarOp::cast:
      return emit_cast(builder, result_type, operand_type, operands[0]);
    case ScalarOp::bitcast:
      if (result_type == DType::boolean || operand_type == DType::boolean) {
        return emit_cast(builder, result_type, operand_type, operands[0]);
      }
      return LLVMBuildBitCast(builder.get(), operands[0],
                              builder.type(result_type, Builder::lanes_of(operands[0])), "");
    case ScalarOp::select:
      return builder.select(operands[0], operands[1], operands[2]);
    default:
      return is_float(operand_type) ? emit_float(builder, op, operands)
                                    : emit_integer(builder, op, operand_type, operands);
  }
}

Ir emit_combine(const Builder& builder, Reducer reducer, DType type, Ir a, Ir b) {
  // Min and max test their first operand for NaN. With the new term there, that test stays off the
  // accumulator's dependency chain.
  if (reducer == Reducer::min || reducer == Reducer::max) std::swap(a, b);
  return emit_arithmetic(builder, tensor::operation_of(reducer), type, type, {a, b});
}

Ir emit_reduce_lanes(const Builder& builder, Reducer reducer, DType type, Ir vector) {
  int lanes = Builder::lanes_of(vector);
  for (; lanes % 2 == 0 && lanes > 2; lanes /= 2) {
    Ir low = builder.ramp(DType::i32, 1, lanes / 2);
    Ir high = builder.binary(LLVMAdd, low, builder.int32(lanes / 2));
    Ir first = LLVMBuildShuffleVector(builder.get(), vector, vector, low, "");
    vector = emit_combine(builder, reducer, type, first,
                          LLVMBuildShuffleVector(builder.get(), vector, vector, high, ""));
  }
  Ir result = LLVMBuildExtractElement(builder.get(), vector, builder.int32(0), "");
  for (int lane = 1; lane < lanes; ++lane) {
    result = emit_combine(builder, reducer, type, result,
                          LLVMBuildExtractElement(builder.get(), vector, builder.int32(lane), ""));
  }
  return result;
}

}  // namespace anyshape::native
