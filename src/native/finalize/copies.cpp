#include "native/finalize/copies.h"

#include "base/error.h"
#include "target/async_copies.h"

namespace anyshape::native::finalizer {
namespace {

using target::AsyncCopy;

constexpr unsigned copy_bytes = 16;

bool points_into(const Value& value, spv::StorageClass storage) {
  return value.type->kind == Type::Kind::pointer && value.type->storage == storage;
}

bool is_scalar(const Value& value, DType type) {
  return value.type->kind == Type::Kind::scalar && value.type->scalar == type;
}

void copy_at_once(const Code& code, Ir destination, Ir source, Ir condition) {
  LLVMTypeRef quad = code.type(DType::u32, 4);
  Ir words = code.variable_with(LLVMConstNull(quad));
  code.branch(condition, [&] {
    Ir loaded = code.read(quad, source);
    LLVMSetAlignment(loaded, copy_bytes);
    code.write(loaded, words);
  });
  LLVMSetAlignment(code.write(code.read(words), destination), copy_bytes);
}

}  // namespace

void emit_async_copy(TargetHooks& hooks, const Code& code, const Operation& operation) {
  const std::vector<Value>& operands = operation.operands;
  const auto is = [&](AsyncCopy instruction, size_t operand_count) {
    return operation.literals[0] == static_cast<uint32_t>(instruction) &&
           operands.size() == operand_count;
  };
  if (is(AsyncCopy::copy, 3) && points_into(operands[0], spv::StorageClassWorkgroup) &&
      points_into(operands[1], spv::StorageClassPhysicalStorageBuffer) &&
      is_scalar(operands[2], DType::boolean)) {
    if (!hooks.start_copy(operands[0][0], operands[1][0], operands[2][0])) {
      copy_at_once(code, operands[0][0], operands[1][0], operands[2][0]);
    }
  } else if (is(AsyncCopy::commit, 0)) {
    hooks.commit_copies();
  } else if (is(AsyncCopy::wait, 1) && is_scalar(operands[0], DType::u32)) {
    hooks.wait_for_copies(operands[0].number());
  } else {
    fail(ErrorCode::invalid_model, "the SPIR-V has an asynchronous copy with the wrong operands");
  }
}

}  // namespace anyshape::native::finalizer
