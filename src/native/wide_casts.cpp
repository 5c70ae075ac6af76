#include "native/wide_casts.h"

#include <utility>

namespace anyshape::native {
namespace {

bool is_wide_cast(const Builder& builder, Ir instruction) {
  const LLVMOpcode op = LLVMGetInstructionOpcode(instruction);
  if (op != LLVMSIToFP && op != LLVMUIToFP) return false;
  const int lanes = Builder::lanes_of(instruction);
  return lanes > 1 && LLVMTypeOf(instruction) == builder.type(DType::f32, lanes) &&
         LLVMTypeOf(LLVMGetOperand(instruction, 0)) == builder.type(DType::i64, lanes);
}

void scalarize(const Builder& builder, Ir cast) {
  LLVMPositionBuilderBefore(builder.get(), cast);
  Ir result = LLVMGetPoison(LLVMTypeOf(cast));
  for (int lane = 0; lane < Builder::lanes_of(cast); ++lane) {
    Ir position = builder.int32(lane);
    Ir whole = LLVMBuildExtractElement(builder.get(), LLVMGetOperand(cast, 0), position, "");
    Ir real = LLVMBuildCast(builder.get(), LLVMGetInstructionOpcode(cast), whole,
                            builder.type(DType::f32), "");
    result = LLVMBuildInsertElement(builder.get(), result, real, position, "");
  }
  LLVMReplaceAllUsesWith(cast, result);
  LLVMInstructionEraseFromParent(cast);
}

}  // namespace

void scalarize_wide_casts(const Builder& builder) {
  for (Ir function = LLVMGetFirstFunction(builder.module()); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block != nullptr;
         block = LLVMGetNextBasicBlock(block)) {
      for (Ir next = LLVMGetFirstInstruction(block); next != nullptr;) {
        Ir instruction = std::exchange(next, LLVMGetNextInstruction(next));
        if (is_wide_cast(builder, instruction)) scalarize(builder, instruction);
      }
    }
  }
}

}  // namespace anyshape::native
