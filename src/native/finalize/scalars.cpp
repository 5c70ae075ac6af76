#include "native/finalize/scalars.h"

#include <cmath>
#include <map>

#include "native/arithmetic.h"

namespace anyshape::native::finalizer {
namespace {

using tensor::ScalarOp;

struct Shared {
  ScalarOp op;
  bool is_signed = false;
};

/// The SPIR-V operations that map directly to a ScalarOp.
const std::map<spv::Op, Shared>& shared_operations() {
  static const std::map<spv::Op, Shared> table{
      {spv::OpSNegate, {ScalarOp::neg}},
      {spv::OpFNegate, {ScalarOp::neg}},
      {spv::OpIAdd, {ScalarOp::add}},
      {spv::OpFAdd, {ScalarOp::add}},
      {spv::OpISub, {ScalarOp::sub}},
      {spv::OpFSub, {ScalarOp::sub}},
      {spv::OpIMul, {ScalarOp::mul}},
      {spv::OpFMul, {ScalarOp::mul}},
      {spv::OpVectorTimesScalar, {ScalarOp::mul}},
      {spv::OpMatrixTimesScalar, {ScalarOp::mul}},
      {spv::OpUDiv, {ScalarOp::div}},
      {spv::OpSDiv, {ScalarOp::div, true}},
      {spv::OpFDiv, {ScalarOp::div}},
      {spv::OpUMod, {ScalarOp::rem}},
      {spv::OpSRem, {ScalarOp::rem, true}},
      {spv::OpNot, {ScalarOp::bit_not}},
      {spv::OpLogicalNot, {ScalarOp::bit_not}},
      {spv::OpBitwiseAnd, {ScalarOp::bit_and}},
      {spv::OpLogicalAnd, {ScalarOp::bit_and}},
      {spv::OpBitwiseOr, {ScalarOp::bit_or}},
      {spv::OpLogicalOr, {ScalarOp::bit_or}},
      {spv::OpBitwiseXor, {ScalarOp::bit_xor}},
      {spv::OpShiftLeftLogical, {ScalarOp::shift_left}},
      {spv::OpShiftRightLogical, {ScalarOp::shift_right}},
      {spv::OpShiftRightArithmetic, {ScalarOp::shift_right, true}},
      {spv::OpUConvert, {ScalarOp::cast}},
      {spv::OpSConvert, {ScalarOp::cast, true}},
      {spv::OpFConvert, {ScalarOp::cast}},
      {spv::OpConvertUToF, {ScalarOp::cast}},
      {spv::OpConvertSToF, {ScalarOp::cast, true}},
  };
  return table;
}

const std::map<spv::Op, LLVMIntPredicate>& integer_comparisons() {
  static const std::map<spv::Op, LLVMIntPredicate> table{
      {spv::OpIEqual, LLVMIntEQ},        {spv::OpINotEqual, LLVMIntNE},
      {spv::OpLogicalEqual, LLVMIntEQ},  {spv::OpLogicalNotEqual, LLVMIntNE},
      {spv::OpPtrEqual, LLVMIntEQ},      {spv::OpPtrNotEqual, LLVMIntNE},
      {spv::OpULessThan, LLVMIntULT},    {spv::OpULessThanEqual, LLVMIntULE},
      {spv::OpSLessThan, LLVMIntSLT},    {spv::OpSLessThanEqual, LLVMIntSLE},
      {spv::OpUGreaterThan, LLVMIntUGT}, {spv::OpUGreaterThanEqual, LLVMIntUGE},
      {spv::OpSGreaterThan, LLVMIntSGT}, {spv::OpSGreaterThanEqual, LLVMIntSGE},
  };
  return table;
}

const std::map<spv::Op, LLVMRealPredicate>& float_comparisons() {
  static const std::map<spv::Op, LLVMRealPredicate> table{
      {spv::OpFOrdEqual, LLVMRealOEQ},
      {spv::OpFUnordEqual, LLVMRealUEQ},
      {spv::OpFOrdNotEqual, LLVMRealONE},
      {spv::OpFUnordNotEqual, LLVMRealUNE},
      {spv::OpFOrdLessThan, LLVMRealOLT},
      {spv::OpFUnordLessThan, LLVMRealULT},
      {spv::OpFOrdLessThanEqual, LLVMRealOLE},
      {spv::OpFUnordLessThanEqual, LLVMRealULE},
      {spv::OpFOrdGreaterThan, LLVMRealOGT},
      {spv::OpFUnordGreaterThan, LLVMRealUGT},
      {spv::OpFOrdGreaterThanEqual, LLVMRealOGE},
      {spv::OpFUnordGreaterThanEqual, LLVMRealUGE},
  };
  return table;
}

Ir emit_shared(const Code& code, Shared shared, DType result, Parts operands) {
  if (shared.op == ScalarOp::shift_left || shared.op == ScalarOp::shift_right) {
    operands[1] = code.resize(operands[1], 8 * size_of(result));
  }
  return emit_arithmetic(code, shared.op, result, type_of(operands[0], shared.is_signed), operands);
}

// With the sign of the divisor.
Ir emit_signed_modulo(const Code& code, DType type, const Parts& operands) {
  Ir rest = emit_shared(code, {ScalarOp::rem, true}, type, operands);
  Ir signs_differ =
      code.compare(LLVMIntSLT, code.binary(LLVMXor, rest, operands[1]), Code::like(rest, 0));
  return code.select(code.binary(LLVMAnd, code.is_set(rest), signs_differ),
                     code.binary(LLVMAdd, rest, operands[1]), rest);
}

Ir emit_float_modulo(const Code& code, const char* rounding, Ir a, Ir b) {
  Ir quotient = code.elementwise(rounding, {code.binary(LLVMFDiv, a, b)});
  return code.binary(LLVMFSub, a, code.binary(LLVMFMul, b, quotient));
}

// The last two operands are the field's offset and width, which may be 0 or the whole.
Ir emit_bit_field(const Code& code, spv::Op op, DType type, const Parts& operands) {
  const int width = 8 * size_of(type);
  Ir base = operands[0];
  Ir offset = operands[operands.size() - 2];
  Ir count = code.resize(operands.back(), width);
  Ir unused = code.binary(LLVMSub, Code::like(base, width), count);
  const auto left = [&](Ir value, Ir by) {
    return emit_shared(code, {ScalarOp::shift_left}, type, {value, by});
  };
  const auto right = [&](Ir value, Ir by) {
    return emit_shared(code, {ScalarOp::shift_right, op == spv::OpBitFieldSExtract}, type,
                       {value, by});
  };
  if (op != spv::OpBitFieldInsert) {
    return code.select(code.is_set(count), right(left(right(base, offset), unused), unused),
                       Code::like(base, 0));
  }
  Ir mask = left(right(Code::like(base, -1), unused), offset);
  Ir changed = code.binary(LLVMAnd, code.binary(LLVMXor, base, left(operands[1], offset)), mask);
  return code.select(code.is_set(count), code.binary(LLVMXor, base, changed), base);
}

}  // namespace

Ir emit_scalar(const Code& code, spv::Op op, DType result, const Parts& operands) {
  if (shared_operations().contains(op)) {
    return emit_shared(code, shared_operations().at(op), result, operands);
  }
  if (integer_comparisons().contains(op)) {
    return code.compare(integer_comparisons().at(op), operands[0], operands[1]);
  }
  if (float_comparisons().contains(op)) {
    return code.compare(float_comparisons().at(op), operands[0], operands[1]);
  }
  switch (op) {
    case spv::OpConvertFToS:
    case spv::OpConvertFToU: {
      Ir integer = LLVMBuildCast(code.get(), op == spv::OpConvertFToS ? LLVMFPToSI : LLVMFPToUI,
                                 operands[0], code.type(result), "");
      return LLVMBuildFreeze(code.get(), integer, "");
    }
    case spv::OpSMod:
      return emit_signed_modulo(code, result, operands);
    case spv::OpFMod:
      return emit_float_modulo(code, "llvm.floor", operands[0], operands[1]);
    case spv::OpFRem:
      return emit_float_modulo(code, "llvm.trunc", operands[0], operands[1]);
    case spv::OpIsNan:
      return code.compare(LLVMRealUNO, operands[0], operands[0]);
    case spv::OpIsInf:
      return code.compare(LLVMRealOEQ, code.elementwise("llvm.fabs", operands),
                          LLVMConstReal(LLVMTypeOf(operands[0]), HUGE_VAL));
    case spv::OpBitCount:
      return code.resize(code.elementwise("llvm.ctpop", operands), 8 * size_of(result));
    case spv::OpBitReverse:
      return code.elementwise("llvm.bitreverse", operands);
    case spv::OpBitFieldInsert:
    case spv::OpBitFieldSExtract:
    case spv::OpBitFieldUExtract:
      return emit_bit_field(code, op, result, operands);
    default:
      return nullptr;
  }
}

}  // namespace anyshape::native::finalizer
