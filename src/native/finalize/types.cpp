#include "native/finalize/types.h"

#include <algorithm>

#include "base/align.h"
#include "base/error.h"

namespace anyshape::native::finalizer {
namespace {

// Below this, no product of a length with a size overflows.
constexpr uint64_t size_limit = uint64_t{1} << 32U;
// Bounds the recursion of walks over a type.
constexpr int most_depth = 255;

Type sequence(const Type& element, uint64_t length, std::optional<uint32_t> stride = {}) {
  Type type{.kind = Type::Kind::sequence,
            .scalar = element.scalar,
            .element = &element,
            .length = length,
            .stride = stride.value_or(align_up(element.bytes, element.alignment)),
            .alignment = element.alignment,
            .part_count = length * element.part_count,
            .depth = element.depth + 1};
  type.bytes = length * type.stride;
  return type;
}

}  // namespace

Type Types::scalar(DType type) const {
  const uint64_t bytes = size_of(type);
  return {.kind = Type::Kind::scalar,
          .scalar = type,
          .in_register = code_.type(type),
          .bytes = bytes,
          .alignment = bytes,
          .part_count = 1};
}

Type Types::pointer(uint32_t storage) const {
  Type type = scalar(DType::u64);
  type.kind = Type::Kind::pointer;
  type.storage = static_cast<spv::StorageClass>(storage);
  type.in_register = LLVMPointerTypeInContext(code_.context(), hooks_.address_space(type.storage));
  return type;
}

const Type* Types::with_matrix_layout(const Type* type, uint64_t stride, bool is_row_major) {
  if (type->kind != Type::Kind::sequence) return type;
  Type& laid_out = derived_.emplace_back(*type);
  const Type& element = *type->element;
  if (!type->is_matrix) {
    laid_out.element = with_matrix_layout(&element, stride, is_row_major);
  } else if (is_row_major) {
    laid_out.element = &derived_.emplace_back(sequence(*element.element, element.length, stride));
    laid_out.stride = element.stride;
    laid_out.bytes = laid_out.element->bytes;
  } else {
    laid_out.stride = stride;
    laid_out.bytes = type->length * stride;
  }
  return &laid_out;
}

Type Types::structure(const Instruction& instruction) {
  Type type{.kind = Type::Kind::structure};
  type.is_block = binary_.decoration(instruction.result, spv::DecorationBlock) != nullptr;
  for (int i = 0; i < std::ssize(instruction.ids); ++i) {
    const auto decorated = [&](spv::Decoration kind) {
      return binary_.decorated(instruction.result, kind, i);
    };
    const Type* member = &at(instruction.ids[i]);
    if (const auto stride = decorated(spv::DecorationMatrixStride)) {
      member = with_matrix_layout(member, *stride, decorated(spv::DecorationRowMajor).has_value());
    }
    const std::optional<uint32_t> stated = decorated(spv::DecorationOffset);
    const uint64_t offset = stated ? *stated : align_up(type.bytes, member->alignment);
    type.members.push_back(
        {member, offset, is_of_module_ && decorated(spv::DecorationNonWritable).has_value()});
    type.bytes = std::max(type.bytes, offset + member->bytes);
    type.alignment = std::max(type.alignment, member->alignment);
    type.part_count += member->part_count;
    type.depth = std::max(type.depth, member->depth + 1);
  }
  return type;
}

bool Types::declare(const Instruction& instruction, uint64_t length) {
  const std::vector<uint32_t>& literals = instruction.literals;
  const auto stride = binary_.decorated(instruction.result, spv::DecorationArrayStride);
  Type type;
  switch (instruction.op) {
    case spv::OpTypeVoid:
    case spv::OpTypeFunction:
      break;
    case spv::OpTypeBool:
      type = scalar(DType::boolean);
      break;
    case spv::OpTypeInt:
      type = scalar(type_of(code_.resize(code_.int32(0), literals[0]), false));
      break;
    case spv::OpTypeFloat:
      type = scalar(literals[0] == 16 ? DType::f16 : literals[0] == 32 ? DType::f32 : DType::f64);
      if (instruction.is_bfloat16) type.scalar = DType::bf16;
      break;
    case spv::OpTypeVector:
      type = sequence(at(instruction.ids[0]), literals[0]);
      // So that a GPU moves it in one access.
      if (type.length != 3) type.alignment = type.bytes;
      break;
    case spv::OpTypeMatrix:
      type = sequence(at(instruction.ids[0]), literals[0]);
      type.is_matrix = true;
      break;
    case spv::OpTypeArray:
    case spv::OpTypeRuntimeArray:
      type = sequence(at(instruction.ids[0]), length, stride);
      break;
    case spv::OpTypeStruct:
      type = structure(instruction);
      break;
    case spv::OpTypeForwardPointer:
      declared_[instruction.ids[0]] = pointer(literals[0]);
      return true;
    case spv::OpTypePointer:
      type = pointer(literals[0]);
      type.element = &at(instruction.ids[0]);
      type.stride = stride.value_or(align_up(type.element->bytes, type.element->alignment));
      break;
    default:
      return false;
  }
  if (std::max({length, type.bytes, type.part_count}) >= size_limit) {
    binary_.refuse(instruction, "it has 4 GiB or more");
  }
  if (type.depth > most_depth) binary_.refuse(instruction, "it is nested too deeply");
  declared_[instruction.result] = std::move(type);
  return true;
}

void Types::declare_cooperative_matrix(const Instruction& instruction,
                                       std::span<const uint64_t> numbers) {
  const MatrixUnit* unit = hooks_.matrix_unit();
  if (numbers.size() != 4) binary_.refuse(instruction);
  if (unit == nullptr) binary_.refuse(instruction, "the target has no matrix instructions");
  const Type& component = at(instruction.ids[0]);
  const auto use = static_cast<MatrixUse>(std::min<uint64_t>(numbers[3], 2));
  const bool has_bytes = component.scalar == DType::u8 && use != MatrixUse::sums;
  const auto side = [&](MatrixUse along_k) -> uint64_t {
    return has_bytes && use == along_k ? 2 * matrix_side : matrix_side;
  };
  const bool is_known = has_bytes || is_16_bit_float(component.scalar) ||
                        component.scalar == DType::f32 ||
                        (component.scalar == DType::u32 && use == MatrixUse::sums);
  if (numbers[0] != spv::ScopeSubgroup || numbers[1] != side(MatrixUse::second_operand) ||
      numbers[2] != side(MatrixUse::first_operand) || numbers[3] != static_cast<uint64_t>(use) ||
      !is_known) {
    binary_.refuse(
        instruction,
        fmt::format("it is {} x {}, and the target's matrices are a subgroup's {} x {} "
                    "of float16, bfloat16 or float32, or of int32 sums of {} int8 products",
                    numbers[1], numbers[2], matrix_side, matrix_side, 2 * matrix_side));
  }
  // Two bytes that are neighbours along K lie where a float16 would.
  const int components = unit->layout(use).components() * (has_bytes ? 2 : 1);
  Type& type = declared_[instruction.result] = sequence(component, components);
  type.use = use;
  type.alignment = sizeof(uint32_t);
}

const Type* Types::pointing_to(const Type* pointer, const Type* element) {
  if (pointer->element == element) return pointer;
  Type& type = derived_.emplace_back(*pointer);
  type.element = element;
  return &type;
}

}  // namespace anyshape::native::finalizer
