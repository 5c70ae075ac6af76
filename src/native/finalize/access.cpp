#include "native/finalize/access.h"

#include <bit>

namespace anyshape::native::finalizer {
namespace {

constexpr uint32_t acquires_and_releases = uint32_t{spv::MemorySemanticsAcquireReleaseMask} |
                                           spv::MemorySemanticsSequentiallyConsistentMask;
constexpr uint32_t acquires = spv::MemorySemanticsAcquireMask | acquires_and_releases;
constexpr uint32_t releases = spv::MemorySemanticsReleaseMask | acquires_and_releases;

bool is_threads_own(const Value& pointer) {
  const spv::StorageClass storage = pointer.type->storage;
  return storage == spv::StorageClassFunction || storage == spv::StorageClassPrivate ||
         storage == spv::StorageClassInput || storage == spv::StorageClassPushConstant;
}

bool is_bool(const Type& leaf) { return leaf.scalar == DType::boolean; }

// Whether `leaves` are four contiguous 32-bit scalars of one type.
bool is_quad(const std::vector<Type::Member>& leaves) {
  constexpr size_t word_bytes = 4;
  for (size_t part = 0; part < leaves.size(); ++part) {
    const Type& leaf = *leaves[part].type;
    if (leaf.in_register != leaves[0].type->in_register || leaf.bytes != word_bytes ||
        is_bool(leaf) || leaves[part].offset != part * word_bytes) {
      return false;
    }
  }
  return leaves.size() == 4;
}

// Gives the first component's access the whole vector's alignment, so that a GPU back end can merge
// the scalar accesses into a vector again.
void promise_alignment(Ir access, const Value& pointer, uint64_t offset, uint32_t alignment) {
  if (pointer.type->element->kind == Type::Kind::sequence && offset == 0 &&
      std::has_single_bit(alignment) && alignment > LLVMGetAlignment(access)) {
    LLVMSetAlignment(access, alignment);
  }
}

// A cooperative matrix of 16-bit floats is kept in the words that instructions take, so that a loop
// carries those and not their halves.
bool is_kept_in_pairs(const Type& type) { return type.use && is_16_bit_float(type.scalar); }

// The address of an array's element. A positive constant term of `index` is added separately, which
// LLVM cannot do for fear of overflow. The rest does not overflow, since `index` is not negative.
Ir element_address(const Code& code, Ir array, Ir index, uint64_t stride) {
  if (LLVMIsAInstruction(index) != nullptr && LLVMGetInstructionOpcode(index) == LLVMAdd) {
    Ir term = LLVMGetOperand(index, 1);
    if (LLVMIsAConstantInt(term) != nullptr && LLVMConstIntGetSExtValue(term) > 0) {
      return code.offset(code.offset(array, LLVMGetOperand(index, 0), stride), term, stride);
    }
  }
  return code.offset(array, index, stride);
}

// Whether a fence must be device-wide. One that orders only workgroup memory need not be, whatever
// scope it asks for, since no other workgroup sees that memory.
bool is_device_wide(const Value& scope, const Value& semantics) {
  return scope.number() != spv::ScopeWorkgroup && scope.number() != spv::ScopeSubgroup &&
         (semantics.number() & spv::MemorySemanticsUniformMemoryMask) != 0;
}

std::optional<LLVMAtomicRMWBinOp> update_of(spv::Op op) {
  switch (op) {
    case spv::OpAtomicExchange:
      return LLVMAtomicRMWBinOpXchg;
    case spv::OpAtomicIIncrement:
    case spv::OpAtomicIAdd:
      return LLVMAtomicRMWBinOpAdd;
    case spv::OpAtomicIDecrement:
    case spv::OpAtomicISub:
      return LLVMAtomicRMWBinOpSub;
    case spv::OpAtomicSMin:
      return LLVMAtomicRMWBinOpMin;
    case spv::OpAtomicUMin:
      return LLVMAtomicRMWBinOpUMin;
    case spv::OpAtomicSMax:
      return LLVMAtomicRMWBinOpMax;
    case spv::OpAtomicUMax:
      return LLVMAtomicRMWBinOpUMax;
    case spv::OpAtomicAnd:
      return LLVMAtomicRMWBinOpAnd;
    case spv::OpAtomicOr:
      return LLVMAtomicRMWBinOpOr;
    case spv::OpAtomicXor:
      return LLVMAtomicRMWBinOpXor;
    case spv::OpAtomicFAddEXT:
      return LLVMAtomicRMWBinOpFAdd;
    default:
      return std::nullopt;
  }
}

// Emits the atomic with relaxed ordering. Fences around it give the ordering, since not every back
// end supports ordered atomic instructions.
Parts emit_relaxed(const Code& code, TargetHooks& hooks, const Operation& operation) {
  constexpr LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
  const std::vector<Value>& operands = operation.operands;
  Ir address = operands[0][0];
  LLVMTypeRef type = operands[0].type->element->in_register;
  const auto scoped = [&](Ir atomic) {
    hooks.keep_on_device(atomic);
    return atomic;
  };
  const auto ordered = [&](Ir access) {
    LLVMSetOrdering(access, relaxed);
    return scoped(access);
  };
  switch (operation.op) {
    case spv::OpAtomicLoad:
      return {ordered(code.read(type, address))};
    case spv::OpAtomicStore:
      ordered(code.write(operands[3][0], address));
      return {};
    case spv::OpAtomicCompareExchange: {
      Ir outcome = scoped(LLVMBuildAtomicCmpXchg(code.get(), address, operands[5][0],
                                                 operands[4][0], relaxed, relaxed, 0));
      return {LLVMBuildExtractValue(code.get(), outcome, 0, "")};
    }
    default: {
      Ir value = operands.size() > 3 ? operands[3][0] : code.constant(type, 1);
      const bool is_sum = operation.op == spv::OpAtomicFAddEXT;
      Ir old = scoped(LLVMBuildAtomicRMW(code.get(), *update_of(operation.op), address,
                                         is_sum ? value : code.to_bits(value), relaxed, 0));
      return {is_sum ? old : code.from_bits(old, type)};
    }
  }
}

}  // namespace

bool is_volatile(const Operation& access) {
  // A barrier orders every access, be it marked NonPrivatePointer or not.
  constexpr uint32_t hints = uint32_t{spv::MemoryAccessAlignedMask} |
                             spv::MemoryAccessNontemporalMask |
                             spv::MemoryAccessNonPrivatePointerMask;
  return !access.literals.empty() && (access.literals[0] & ~hints) != 0;
}

uint32_t alignment_of(const Code& code, const Operation& access) {
  if (!code.has_aligned_buffers) return 1;
  const bool is_given =
      access.literals.size() > 1 && (access.literals[0] & spv::MemoryAccessAlignedMask) != 0;
  return is_given ? access.literals[1] : 0;
}

Parts emit_load(const Code& code, const Value& pointer, bool is_volatile, uint32_t alignment) {
  if (const Type& type = *pointer.type->element; is_kept_in_pairs(type)) {
    return unpack_pairs(code, map_parts(type.length / 2, [&](size_t word) {
                          return code.read(code.type(DType::u32),
                                           code.offset(pointer[0], 4 * word));
                        }));
  }
  const std::vector<Type::Member> leaves = leaves_of(*pointer.type->element);
  return map_parts(leaves.size(), [&](size_t part) {
    const Type& leaf = *leaves[part].type;
    Ir value = code.read(is_bool(leaf) ? code.type(DType::u8) : leaf.in_register,
                         code.offset(pointer[0], leaves[part].offset));
    LLVMSetVolatile(value, is_volatile && !is_threads_own(pointer));
    if (pointer.is_constant_memory && !is_volatile) code.mark_invariant(value);
    promise_alignment(value, pointer, leaves[part].offset, alignment);
    return is_bool(leaf) ? code.is_set(value) : value;
  });
}

void emit_store(const Code& code, const Value& pointer, const Parts& parts, bool is_volatile,
                uint32_t alignment) {
  if (is_kept_in_pairs(*pointer.type->element)) {
    const Parts words = pack_pairs(code, parts);
    for (size_t i = 0; i < words.size(); ++i) code.write(words[i], code.offset(pointer[0], 4 * i));
    return;
  }
  const std::vector<Type::Member> leaves = leaves_of(*pointer.type->element);
  // A quad is stored as one vector, because LLVM's SLP vectoriser groups a register tile's
  // arithmetic by its stores.
  if (!is_volatile && std::has_single_bit(alignment) && is_quad(leaves)) {
    LLVMSetAlignment(code.write(code.vector_of(parts), pointer[0]), alignment);
    return;
  }
  for (size_t part = 0; part < leaves.size(); ++part) {
    Ir value = is_bool(*leaves[part].type) ? code.resize(parts[part], 8) : parts[part];
    LLVMSetVolatile(code.write(value, code.offset(pointer[0], leaves[part].offset)),
                    is_volatile && !is_threads_own(pointer));
  }
}

Value emit_access_chain(const Code& code, Types& types, const Operation& chain) {
  const Value& base = chain.operands[0];
  Ir address = base[0];
  const Type* type = base.type->element;
  bool is_constant_memory = base.is_constant_memory;
  std::span<const Value> indices = std::span(chain.operands).subspan(1);
  if (chain.op == spv::OpPtrAccessChain) {
    address = code.offset(address, indices[0][0], base.type->stride);
    indices = indices.subspan(1);
  }
  for (const Value& index : indices) {
    if (type->kind == Type::Kind::structure) {
      const Type::Member& member = type->members[index.number()];
      address = code.offset(address, member.offset);
      type = member.type;
      is_constant_memory = is_constant_memory || member.is_constant_memory;
    } else {
      address = element_address(code, address, index[0], type->stride);
      type = type->element;
    }
  }
  return {types.pointing_to(chain.type, type),
          {address},
          chain.operands.size() == 1 ? base.buffer_bytes : nullptr,
          is_constant_memory};
}

Ir emit_array_length(const Code& code, const Operation& operation) {
  const Value& buffer = operation.operands[0];
  const Type::Member& array = buffer.type->element->members[operation.literals[0]];
  Ir bytes = code.elementwise("llvm.usub.sat", {buffer.buffer_bytes, code.int64(array.offset)});
  return code.resize(code.binary(LLVMUDiv, bytes, code.int64(array.type->stride)), 32);
}

std::optional<Parts> emit_atomic(const Code& code, TargetHooks& hooks, const Operation& operation) {
  const spv::Op op = operation.op;
  const bool is_atomic = update_of(op) || op == spv::OpAtomicLoad || op == spv::OpAtomicStore ||
                         op == spv::OpAtomicCompareExchange;
  if (!is_atomic || operation.operands[0].type->element->bytes < 4) return std::nullopt;
  const Value& semantics = operation.operands[2];
  const bool is_wide = is_device_wide(operation.operands[1], semantics);
  if ((semantics.number() & releases) != 0) hooks.fence(is_wide);
  Parts result = emit_relaxed(code, hooks, operation);
  if ((semantics.number() & acquires) != 0) hooks.fence(is_wide);
  return result;
}

void emit_barrier(TargetHooks& hooks, const Operation& barrier) {
  const std::vector<Value>& operands = barrier.operands;
  const bool is_wide = is_device_wide(operands[operands.size() - 2], operands.back());
  if (barrier.op == spv::OpMemoryBarrier) return hooks.fence(is_wide);
  const bool is_of_subgroup = operands[0].number() == spv::ScopeSubgroup;
  if (is_wide || is_of_subgroup) hooks.fence(is_wide);
  if (is_of_subgroup) {
    hooks.converge();
  } else {
    hooks.barrier();
  }
  if (is_wide || is_of_subgroup) hooks.fence(is_wide);
}

}  // namespace anyshape::native::finalizer
