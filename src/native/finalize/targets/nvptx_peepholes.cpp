#include "native/finalize/targets/nvptx_peepholes.h"

namespace anyshape::native::finalizer {
namespace {

bool is(Ir value, LLVMOpcode op) {
  return value != nullptr && LLVMIsAInstruction(value) != nullptr &&
         LLVMGetInstructionOpcode(value) == op;
}

// The first operand of `value` if that is an `op`, and otherwise null.
Ir through(Ir value, LLVMOpcode op) { return is(value, op) ? LLVMGetOperand(value, 0) : nullptr; }

// The f32 whose rounding to f16 is in the low bits of `word`, or null.
Ir rounded_into(const Code& code, Ir word) {
  Ir value = through(through(through(word, LLVMZExt), LLVMBitCast), LLVMFPTrunc);
  return value != nullptr && LLVMTypeOf(value) == code.type(DType::f32) ? value : nullptr;
}

// f16(low) | f16(high) << 16 is `cvt.rn.f16x2.f32`.
Ir as_rounded_pair(const Code& code, Ir word) {
  if (!is(word, LLVMOr) || LLVMTypeOf(word) != code.type(DType::u32)) return nullptr;
  for (const int side : {0, 1}) {
    Ir shifted = LLVMGetOperand(word, side);
    Ir high = rounded_into(code, through(shifted, LLVMShl));
    Ir low = rounded_into(code, LLVMGetOperand(word, 1 - side));
    if (high == nullptr || low == nullptr || LLVMGetOperand(shifted, 1) != code.int32(16)) continue;
    Ir pair = code.intrinsic("llvm.nvvm.ff2f16x2.rn", {}, {high, low});
    return LLVMBuildBitCast(code.get(), pair, LLVMTypeOf(word), "");
  }
  return nullptr;
}

bool is_comparison(Ir value, LLVMRealPredicate predicate, Ir first) {
  return is(value, LLVMFCmp) && LLVMGetFCmpPredicate(value) == predicate &&
         LLVMGetOperand(value, 0) == first;
}

// (b < a or a is NaN) ? a : b is `max.NaN`, but for the sign of a zero.
Ir as_maximum(const Code& code, Ir choice) {
  if (!is(choice, LLVMSelect) || LLVMTypeOf(choice) != code.type(DType::f32)) return nullptr;
  Ir either = LLVMGetOperand(choice, 0);
  Ir a = LLVMGetOperand(choice, 1);
  Ir b = LLVMGetOperand(choice, 2);
  if (!is(either, LLVMOr)) return nullptr;
  for (const int side : {0, 1}) {
    Ir less = LLVMGetOperand(either, side);
    Ir unordered = LLVMGetOperand(either, 1 - side);
    const bool compares = (is_comparison(less, LLVMRealOLT, b) && LLVMGetOperand(less, 1) == a) ||
                          (is_comparison(less, LLVMRealOGT, a) && LLVMGetOperand(less, 1) == b);
    if (compares && is_comparison(unordered, LLVMRealUNO, a) &&
        LLVMIsNull(LLVMGetOperand(unordered, 1)) != 0) {
      return code.intrinsic("llvm.nvvm.fmax.nan.f", {}, {a, b});
    }
  }
  return nullptr;
}

}  // namespace

void use_sm80_instructions(const Code& code, Ir function, bool has_estimates) {
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block != nullptr;
       block = LLVMGetNextBasicBlock(block)) {
    for (Ir old = LLVMGetFirstInstruction(block); old != nullptr;
         old = LLVMGetNextInstruction(old)) {
      LLVMPositionBuilderBefore(code.get(), old);
      Ir better = as_rounded_pair(code, old);
      if (better == nullptr && has_estimates) better = as_maximum(code, old);
      if (better != nullptr) LLVMReplaceAllUsesWith(old, better);
    }
  }
}

}  // namespace anyshape::native::finalizer
