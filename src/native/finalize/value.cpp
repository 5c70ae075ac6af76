#include "native/finalize/value.h"

#include "base/error.h"

namespace anyshape::native::finalizer {
namespace {

void add_leaves(const Type& type, uint64_t offset, std::vector<Type::Member>& leaves) {
  if (type.part_count == 0) return;
  if (type.in_register != nullptr) leaves.push_back({&type, offset});
  for (uint64_t i = 0; i < type.length; ++i) {
    add_leaves(*type.element, offset + i * type.stride, leaves);
  }
  for (const Type::Member& member : type.members) {
    add_leaves(*member.type, offset + member.offset, leaves);
  }
}

}  // namespace

std::vector<Type::Member> leaves_of(const Type& type) {
  std::vector<Type::Member> leaves;
  add_leaves(type, 0, leaves);
  return leaves;
}

uint64_t Value::number(size_t part) const {
  if (part >= parts.size() || LLVMIsAConstantInt(parts[part]) == nullptr) {
    fail(ErrorCode::invalid_model, "the SPIR-V has no integer constant where it needs one");
  }
  return LLVMConstIntGetZExtValue(parts[part]);
}

Parts map_parts(size_t count, const std::function<Ir(size_t)>& part) {
  Parts parts(count);
  for (size_t i = 0; i < count; ++i) parts[i] = part(i);
  return parts;
}

Parts pack_pairs(const Code& code, const Parts& halves) {
  return map_parts(halves.size() / 2, [&](size_t word) {
    Ir high = code.binary(LLVMShl, code.resize(halves[2 * word + 1], 32), code.int32(16));
    return code.binary(LLVMOr, code.resize(halves[2 * word], 32), high);
  });
}

Parts unpack_pairs(const Code& code, const Parts& words) {
  return map_parts(2 * words.size(), [&](size_t half) {
    return code.resize(code.binary(LLVMLShr, words[half / 2], code.int32(half % 2 * 16)), 16);
  });
}

DType type_of(Ir value, bool is_signed) {
  LLVMTypeRef type = LLVMTypeOf(value);
  const int width = Code::width_of(type);
  if (LLVMGetTypeKind(type) != LLVMIntegerTypeKind) return width == 32 ? DType::f32 : DType::f64;
  switch (width) {
    case 1:
      return DType::boolean;
    case 8:
      return is_signed ? DType::i8 : DType::u8;
    case 16:
      return is_signed ? DType::i16 : DType::u16;
    case 32:
      return is_signed ? DType::i32 : DType::u32;
    default:
      return is_signed ? DType::i64 : DType::u64;
  }
}

}  // namespace anyshape::native::finalizer
