// Cooperative matrices. Loads and stores take either order and any stride, 0 included, in workgroup
// or device memory. Lines count as aligned to 16 bytes unless an Aligned operand or a constant
// stride says less. bfloat16 serves only to load, store and multiply matrices, and to round to
// them.
//
// OpFConvert may change a matrix's use where that moves no data: between the sums and the first
// operand on NVIDIA's GPUs, and between the sums and the second on gfx90a and gfx94x.

#include "native/finalize/matrices.h"

#include <algorithm>
#include <bit>

#include "native/finalize/access.h"
#include "native/finalize/operations.h"

namespace anyshape::native::finalizer {
namespace {

// Vulkan has the lines of a matrix in memory aligned to this. It is also the widest access.
constexpr uint64_t line_alignment = 16;

bool is_matrix_of(const Value& value, MatrixUse use, DType component) {
  return value.type->use == use && value.type->scalar == component;
}

// The same bits as parts of the integer `type`.
Parts regrouped(const Code& code, const Parts& parts, DType type) {
  const auto bits = static_cast<int>(parts.size()) * Code::width_of(LLVMTypeOf(parts[0]));
  return code.elements_of(LLVMBuildBitCast(code.get(), code.vector_of(parts),
                                           code.type(type, bits / 8 / size_of(type)), ""));
}

/// One load or store.
class Access {
 public:
  Access(const Code& code, const TargetHooks& hooks, const Thread& thread, const Type& type,
         const Operation& operation)
      : code_(code),
        unit_(*hooks.matrix_unit()),
        type_(type),
        unit_type_(type.scalar == DType::u8 ? DType::u16 : type.scalar),
        use_(type.use.value_or(MatrixUse::sums)),
        layout_(unit_.layout(use_)),
        pointer_(operation.operands[0]),
        is_volatile_(is_volatile(operation)),
        lane_(code.binary(LLVMURem, thread.index, code.int32(hooks.lanes()))),
        matrix_(stored_matrix(operation)) {}

  /// Bytes go in pairs, so those have to be neighbours in memory.
  bool is_possible() const {
    return type_.scalar != DType::u8 || matrix_.is_row_major == (use_ == MatrixUse::first_operand);
  }

  Parts load() const {
    const Parts parts = load_units();
    return type_.scalar == DType::u8 ? regrouped(code_, parts, DType::u8) : parts;
  }

  void store(const Parts& components) const {
    const Parts parts =
        type_.scalar == DType::u8 ? regrouped(code_, components, unit_type_) : components;
    for_each_run([&](Ir address, int first, int length, uint64_t alignment) {
      Parts own(parts.begin() + first, parts.begin() + first + length);
      if (size_of(unit_type_) == 2 && length > 1) own = pack_pairs(code_, own);
      Ir run = code_.write(code_.vector_of(own), address);
      LLVMSetAlignment(run, alignment);
      LLVMSetVolatile(run, is_volatile_);
    });
  }

 private:
  Parts load_units() const {
    const bool is_narrow = size_of(unit_type_) == 2;
    if (is_narrow && !is_volatile_) {
      const Parts words = unit_.load(use_, matrix_, lane_);
      if (!words.empty()) return unpack_pairs(code_, words);
    }
    Parts parts;
    for_each_run([&](Ir address, int, int length, uint64_t alignment) {
      const bool is_packed = is_narrow && length > 1;
      Ir run = code_.read(
          is_packed ? code_.type(DType::u32, length / 2) : code_.type(unit_type_, length), address);
      LLVMSetAlignment(run, alignment);
      LLVMSetVolatile(run, is_volatile_);
      if (pointer_.is_constant_memory && !is_volatile_) code_.mark_invariant(run);
      Parts own = code_.elements_of(run);
      if (is_packed) own = unpack_pairs(code_, own);
      parts.insert(parts.end(), own.begin(), own.end());
    });
    return parts;
  }

  // The last operands are the stride, a bool that means nothing, and the layout.
  StoredMatrix stored_matrix(const Operation& operation) const {
    const std::vector<Value>& operands = operation.operands;
    const size_t stride = operation.op == spv::OpCooperativeMatrixLoadNV ? 1 : 2;
    const int width = pointer_.type->storage == spv::StorageClassWorkgroup ? 32 : 64;
    Ir elements = code_.resize(operands[stride][0], width);
    StoredMatrix matrix{
        pointer_[0],
        code_.binary(LLVMMul, elements, Code::like(elements, pointer_.type->element->bytes)),
        operands.back().number() == 0};
    uint64_t known = line_alignment | alignment_of(code_, operation);
    if (LLVMIsAConstantInt(matrix.line_bytes) != nullptr) {
      known |= LLVMConstIntGetZExtValue(matrix.line_bytes);
    }
    matrix.alignment = uint64_t{1} << std::countr_zero(known);
    return matrix;
  }

  // Visits the lane's components in runs that are adjacent in memory.
  void for_each_run(
      const std::function<void(Ir address, int first, int length, uint64_t)>& visit) const {
    const int bytes = size_of(unit_type_);
    const auto in_memory = [&](MatrixPlace place) {
      return matrix_.is_row_major ? place : MatrixPlace{place.column, place.row};
    };
    int length = 1;
    for (const MatrixPlace step : layout_.component_steps) {
      if (in_memory(step) != MatrixPlace{0, length} || length * bytes == line_alignment) break;
      length *= 2;
    }
    Ir own = emit_lane_address(code_, matrix_, layout_.lane_steps, lane_, bytes);
    for (int first = 0; first < layout_.components(); first += length) {
      const MatrixPlace place = in_memory(layout_.place(0, first));
      Ir line =
          code_.binary(LLVMMul, matrix_.line_bytes, Code::like(matrix_.line_bytes, place.row));
      visit(code_.offset(code_.offset(own, line, 1), place.column * bytes), first, length,
            std::min<uint64_t>(matrix_.alignment, length * bytes));
    }
  }

  const Code& code_;
  const MatrixUnit& unit_;
  const Type& type_;
  DType unit_type_;  ///< Of what a layout places: a component, or a pair of bytes.
  MatrixUse use_;
  FragmentLayout layout_;
  const Value& pointer_;
  bool is_volatile_;
  Ir lane_;
  StoredMatrix matrix_;
};

// An instruction of SPV_NV_cooperative_matrix itself has no layout operand.
bool has_known_layout(const Operation& access) {
  const Value& last = access.operands.back();
  return last.type->scalar == DType::u32 && last.number() <= 1;
}

std::optional<Parts> emit_multiply_add(const Code& code, const MatrixUnit& unit,
                                       const Operation& operation) {
  const std::vector<Value>& operands = operation.operands;
  const DType type = operands[0].type->scalar;
  // A literal says that integers are signed, which is all that every matrix unit has.
  const bool has_bytes = type == DType::u8 && !operation.literals.empty();
  const DType sums = has_bytes ? DType::u32 : DType::f32;
  if ((!has_bytes && !is_16_bit_float(type)) ||
      !is_matrix_of(operands[0], MatrixUse::first_operand, type) ||
      !is_matrix_of(operands[1], MatrixUse::second_operand, type) ||
      !is_matrix_of(operands[2], MatrixUse::sums, sums) ||
      !is_matrix_of({operation.type}, MatrixUse::sums, sums)) {
    return std::nullopt;
  }
  const auto words = [&](const Parts& parts) {
    return pack_pairs(code, has_bytes ? regrouped(code, parts, DType::u16) : parts);
  };
  return unit.multiply_add(has_bytes ? DType::i8 : type, words(operands[0].parts),
                           words(operands[1].parts), operands[2].parts);
}

// Whether a thread holds the same elements of the result and of each matrix among the operands.
bool keeps_layout(const MatrixUnit& unit, const Operation& operation) {
  const std::optional<MatrixUse> use = operation.type->use;
  return use && std::ranges::all_of(operation.operands, [&](const Value& operand) {
           const std::optional<MatrixUse> own = operand.type->use;
           return !own || unit.layout(*own) == unit.layout(*use);
         });
}

bool has_bfloat16(const Operation& operation) {
  return operation.type->scalar == DType::bf16 ||
         std::ranges::any_of(operation.operands, [](const Value& operand) {
           return operand.type->scalar == DType::bf16;
         });
}

// No other arithmetic takes bfloat16.
std::optional<Parts> emit_bfloat16_rounding(const Code& code, const MatrixUnit& unit,
                                            const Operation& operation) {
  const Value& wide = operation.operands[0];
  if (operation.op != spv::OpFConvert || wide.type->scalar != DType::f32) return std::nullopt;
  return unpack_pairs(code, map_parts(wide.parts.size() / 2, [&](size_t word) {
                        return unit.round_to_bfloat16(code, wide[2 * word], wide[2 * word + 1]);
                      }));
}

}  // namespace

bool has_cooperative_matrices(const Operation& operation) {
  return (operation.type != nullptr && operation.type->use) ||
         std::ranges::any_of(operation.operands,
                             [](const Value& operand) { return operand.type->use.has_value(); });
}

std::optional<Parts> emit_matrix_operation(const Code& code, const TargetHooks& hooks,
                                           const Thread& thread, const Operation& operation) {
  const MatrixUnit& unit = *hooks.matrix_unit();
  switch (operation.op) {
    case spv::OpCooperativeMatrixLoadNV: {
      if (!has_known_layout(operation)) return std::nullopt;
      const Access access(code, hooks, thread, *operation.type, operation);
      return access.is_possible() ? std::optional(access.load()) : std::nullopt;
    }
    case spv::OpCooperativeMatrixStoreNV: {
      if (!has_known_layout(operation)) return std::nullopt;
      const Value& matrix = operation.operands[1];
      const Access access(code, hooks, thread, *matrix.type, operation);
      if (!access.is_possible()) return std::nullopt;
      access.store(matrix.parts);
      return Parts();
    }
    case spv::OpCooperativeMatrixMulAddNV:
      return emit_multiply_add(code, unit, operation);
    case spv::OpFConvert:
    case spv::OpFNegate:
    case spv::OpFAdd:
    case spv::OpFSub:
    case spv::OpFMul:
    case spv::OpFDiv:
    case spv::OpMatrixTimesScalar:
      if (!keeps_layout(unit, operation)) return std::nullopt;
      if (has_bfloat16(operation)) return emit_bfloat16_rounding(code, unit, operation);
      [[fallthrough]];
    case spv::OpUndef:
    case spv::OpCompositeConstruct:
    case spv::OpCompositeExtract:
    case spv::OpCompositeInsert:
      return emit_operation(code, operation);
    default:
      return std::nullopt;
  }
}

}  // namespace anyshape::native::finalizer
