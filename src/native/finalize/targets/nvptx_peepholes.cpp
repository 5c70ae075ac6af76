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

}  // namespace

void use_sm80_instructions(const Code& code, Ir function) {
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block != nullptr;
       block = LLVMGetNextBasicBlock(block)) {
    for (Ir old = LLVMGetFirstInstruction(block); old != nullptr;
         old = LLVMGetNextInstruction(old)) {
      LLVMPositionBuilderBefore(code.get(), old);
      if (Ir better = as_rounded_pair(code, old)) LLVMReplaceAllUsesWith(old, better);
    }
  }
}

}  // namespace anyshape::native::finalizer
