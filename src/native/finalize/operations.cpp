#include "native/finalize/operations.h"

#include <algorithm>

#include "native/finalize/formulas.h"
#include "native/finalize/glsl.h"
#include "native/finalize/scalars.h"

namespace anyshape::native::finalizer {
namespace {

size_t first_part(const Type* type, std::span<const uint32_t> indices) {
  size_t first = 0;
  for (const uint32_t index : indices) {
    if (type->kind == Type::Kind::structure) {
      for (uint32_t i = 0; i < index; ++i) first += type->members[i].type->part_count;
      type = type->members[index].type;
    } else {
      type = type->element;
      first += index * type->part_count;
    }
  }
  return first;
}

Parts concatenated(std::span<const Value> values) {
  Parts parts;
  for (const Value& value : values) {
    parts.insert(parts.end(), value.parts.begin(), value.parts.end());
  }
  return parts;
}

// Earlier parts are the lower bits.
Parts emit_bitcast(const Code& code, const Value& from, const Type& to) {
  LLVMTypeRef type = leaves_of(to)[0].type->in_register;
  if (LLVMTypeOf(from[0]) == type) return from.parts;
  const size_t old_width = Code::width_of(LLVMTypeOf(from[0]));
  const size_t width = Code::width_of(type);
  return map_parts(to.part_count, [&](size_t part) {
    Ir bits = code.to_bits(from[part * width / old_width]);
    bits = code.binary(LLVMLShr, bits, Code::like(bits, part * width % old_width));
    bits = code.resize(bits, width);
    for (size_t filled = old_width; filled < width; filled += old_width) {
      Ir next = code.resize(code.to_bits(from[(part * width + filled) / old_width]), width);
      bits = code.binary(LLVMOr, bits, code.binary(LLVMShl, next, Code::like(next, filled)));
    }
    return code.from_bits(bits, type);
  });
}

/// The instructions that only move bits, whatever their type.
std::optional<Parts> emit_move(const Code& code, const Operation& operation) {
  const Type& type = *operation.type;
  const std::vector<Value>& operands = operation.operands;
  const auto is_at = [&](const Value& index, size_t part) {
    return code.compare(LLVMIntEQ, index[0], Code::like(index[0], part));
  };
  switch (operation.op) {
    case spv::OpConstant:
    case spv::OpSpecConstant:
      return Parts{code.constant(type.in_register, literal_bits(operation.literals))};
    case spv::OpConstantTrue:
    case spv::OpSpecConstantTrue:
      return Parts{code.constant(type.in_register, 1)};
    case spv::OpConstantFalse:
    case spv::OpSpecConstantFalse:
    case spv::OpConstantNull:
    case spv::OpUndef: {
      const std::vector<Type::Member> leaves = leaves_of(type);
      return map_parts(leaves.size(),
                       [&](size_t part) { return LLVMConstNull(leaves[part].type->in_register); });
    }
    case spv::OpConstantComposite:
    case spv::OpSpecConstantComposite:
    case spv::OpCompositeConstruct:
    case spv::OpCopyLogical: {
      if (type.use && operands.size() == 1) return Parts(type.part_count, operands[0][0]);
      // An array whose length is a specialisation constant may be longer than its list of
      // constituents.
      Parts parts = concatenated(operands);
      return parts.size() == type.part_count ? std::optional(std::move(parts)) : std::nullopt;
    }
    case spv::OpCompositeExtract: {
      const size_t first = first_part(operands[0].type, operation.literals);
      if (first + type.part_count > operands[0].parts.size()) return std::nullopt;
      return map_parts(type.part_count, [&](size_t part) { return operands[0][first + part]; });
    }
    case spv::OpCompositeInsert: {
      const size_t first = first_part(&type, operation.literals);
      if (first + operands[0].parts.size() > type.part_count) return std::nullopt;
      Parts parts = operands[1].parts;
      std::ranges::copy(operands[0].parts, parts.begin() + first);
      return parts;
    }
    case spv::OpVectorShuffle: {
      const Parts both = concatenated(operands);
      // An index of −1 leaves its part undefined.
      return map_parts(type.part_count,
                       [&](size_t part) { return both[operation.literals[part] % both.size()]; });
    }
    case spv::OpVectorExtractDynamic: {
      Ir chosen = operands[0][0];
      for (size_t part = 1; part < operands[0].parts.size(); ++part) {
        chosen = code.select(is_at(operands[1], part), operands[0][part], chosen);
      }
      return Parts{chosen};
    }
    case spv::OpVectorInsertDynamic:
      return map_parts(type.part_count, [&](size_t part) {
        return code.select(is_at(operands[2], part), operands[1][0], operands[0][part]);
      });
    case spv::OpTranspose:
      return map_parts(type.part_count, [&](size_t part) {
        const size_t rows = type.element->length;
        return operands[0][part % rows * type.length + part / rows];
      });
    case spv::OpSelect:
      return map_parts(type.part_count, [&](size_t part) {
        return code.select(operands[0][part], operands[1][part], operands[2][part]);
      });
    case spv::OpBitcast:
      return emit_bitcast(code, operands[0], type);
    case spv::OpConvertPtrToU:
    case spv::OpConvertUToPtr:
      return Parts{code.from_bits(code.to_bits(operands[0][0]), type.in_register)};
    default:
      return std::nullopt;
  }
}

// The product of two column-major matrices. `left` has `inner` columns.
Parts emit_product(const Code& code, const Value& left, const Value& right, size_t inner) {
  const size_t rows = left.parts.size() / inner;
  return map_parts(rows * right.parts.size() / inner, [&](size_t part) {
    Ir sum = nullptr;
    for (size_t k = 0; k < inner; ++k) {
      Ir term = code.binary(LLVMFMul, left[k * rows + part % rows], right[part / rows * inner + k]);
      sum = k == 0 ? term : code.binary(LLVMFAdd, sum, term);
    }
    return sum;
  });
}

// A double-width operation: gives the low halves of the results, and then the high halves.
Parts emit_extended(const Code& code, const Operation& operation, LLVMOpcode op) {
  const size_t count = operation.operands[0].parts.size();
  const int width = Code::width_of(LLVMTypeOf(operation.operands[0][0]));
  return map_parts(2 * count, [&](size_t part) {
    const auto wide = [&](size_t operand) {
      return code.resize(operation.operands[operand][part % count], 2 * width,
                         operation.op == spv::OpSMulExtended);
    };
    Ir result = code.binary(op, wide(0), wide(1));
    if (part >= count) {
      // A borrow is 1, not −1.
      result =
          code.binary(LLVMLShr, result, Code::like(result, op == LLVMSub ? 2 * width - 1 : width));
    }
    return code.resize(result, width);
  });
}

std::optional<Parts> emit_computation(const Code& code, const Operation& operation) {
  const std::vector<Value>& operands = operation.operands;
  switch (operation.op) {
    case spv::OpExtInst:
      return emit_glsl_function(code, operation);
    case spv::OpDot:
    case spv::OpVectorTimesMatrix:
    case spv::OpMatrixTimesVector:
    case spv::OpMatrixTimesMatrix:
      return emit_product(code, operands[0], operands[1], operands[0].type->length);
    case spv::OpOuterProduct:
      return emit_product(code, operands[0], operands[1], 1);
    case spv::OpAny:
    case spv::OpAll: {
      Ir result = operands[0][0];
      for (Ir part : operands[0].parts) {
        result = code.binary(operation.op == spv::OpAny ? LLVMOr : LLVMAnd, result, part);
      }
      return Parts{result};
    }
    case spv::OpIAddCarry:
      return emit_extended(code, operation, LLVMAdd);
    case spv::OpISubBorrow:
      return emit_extended(code, operation, LLVMSub);
    case spv::OpUMulExtended:
    case spv::OpSMulExtended:
      return emit_extended(code, operation, LLVMMul);
    default:
      break;
  }
  // The caller rounds to f16. A double is passed on as it is, to avoid double rounding.
  if (operation.op == spv::OpFConvert && operation.type->scalar == DType::f16) {
    return operands[0].parts;
  }
  const DType result = operation.type->scalar == DType::f16 ? DType::f32 : operation.type->scalar;
  Parts parts;
  for (size_t part = 0; part < operation.type->part_count; ++part) {
    if (std::ranges::any_of(operands, [&](const Value& operand) {
          return operand.parts.size() != 1 && part >= operand.parts.size();
        })) {
      return std::nullopt;
    }
    const Parts scalars = map_parts(operands.size(), [&](size_t i) { return operands[i][part]; });
    parts.push_back(emit_scalar(code, operation.op, result, scalars));
    if (parts.back() == nullptr) return std::nullopt;
  }
  return parts.empty() ? std::nullopt : std::optional(std::move(parts));
}

}  // namespace

uint64_t literal_bits(std::span<const uint32_t> words) {
  return words[0] | (words.size() > 1 ? uint64_t{words[1]} << 32U : 0);
}

std::optional<Parts> with_float16_widened(
    const Code& code, Operation operation,
    const std::function<std::optional<Parts>(const Operation&)>& emit) {
  for (Value& operand : operation.operands) {
    if (operand.type->scalar != DType::f16) continue;
    for (Ir& part : operand.parts) part = emit_widened_float16(code, part);
  }
  std::optional<Parts> parts = emit(operation);
  if (!parts) return parts;
  const std::vector<Type::Member> leaves = leaves_of(*operation.type);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].type->scalar == DType::f16) (*parts)[i] = emit_rounded_float16(code, (*parts)[i]);
  }
  return parts;
}

std::optional<Parts> emit_operation(const Code& code, const Operation& operation) {
  if (std::optional<Parts> parts = emit_move(code, operation)) return parts;
  return with_float16_widened(code, operation,
                              [&](const Operation& wide) { return emit_computation(code, wide); });
}

}  // namespace anyshape::native::finalizer
