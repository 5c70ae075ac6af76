#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "native/finalize/binary.h"
#include "native/finalize/code.h"
#include "native/finalize/targets/fragment_layouts.h"

namespace anyshape::native::finalizer {

/// A SPIR-V type with its layout in memory: as decorated, or else packed at natural alignments.
struct Type {
  /// A sequence is a vector, a matrix of columns, an array, or the components that one thread
  /// holds of a cooperative matrix.
  enum class Kind { none, scalar, pointer, sequence, structure };
  struct Member {
    const Type* type = nullptr;
    uint64_t offset = 0;
    bool is_constant_memory = false;
  };

  Kind kind = Kind::none;
  /// Of a scalar, or of those in a sequence. Integers are unsigned: an instruction gives the sign.
  DType scalar = DType::u32;
  LLVMTypeRef in_register = nullptr;  ///< Of a scalar or a pointer. An f16 is held as its bits.
  spv::StorageClass storage = spv::StorageClassFunction;  ///< Of a pointer.
  const Type* element = nullptr;                          ///< Of a sequence or a pointer.
  uint64_t length = 0;                                    ///< 0 for a run-time array.
  uint64_t stride = 0;
  bool is_matrix = false;
  bool is_block = false;
  std::optional<MatrixUse> use;  ///< Of a cooperative matrix.
  std::vector<Member> members;

  uint64_t bytes = 0;
  uint64_t alignment = 1;
  uint64_t part_count = 0;  ///< Its scalars and pointers.
  int depth = 0;            ///< Of the sequences and structures in it.
};

/// Each scalar and pointer of `type`, in order.
std::vector<Type::Member> leaves_of(const Type& type);

using Parts = std::vector<Ir>;

/// Every value is scalarised into its leaves, or parts. LLVM vectorises again where that pays on
/// the target.
struct Value {
  const Type* type = nullptr;
  Parts parts;
  Ir buffer_bytes = nullptr;  ///< Of a pointer to a whole buffer that is bound as an argument.
  /// Of a pointer: nothing writes there while the kernel runs.
  bool is_constant_memory = false;

  /// A scalar stands for every part of a vector.
  Ir operator[](size_t part) const { return parts[parts.size() == 1 ? 0 : part]; }
  /// Throws an `invalid_model` error unless the part is an integer constant.
  uint64_t number(size_t part = 0) const;
};

/// An instruction with the values of its ids.
struct Operation {
  spv::Op op = spv::OpNop;
  const Type* type = nullptr;
  std::vector<Value> operands;
  std::vector<uint32_t> literals;
};

/// Part by part, for a result of `count` parts.
Parts map_parts(size_t count, const std::function<Ir(size_t)>& part);

/// Between 16-bit parts and the i32 words that hold two each, the earlier in the low bits.
Parts pack_pairs(const Code& code, const Parts& halves);
Parts unpack_pairs(const Code& code, const Parts& words);

/// The type that arithmetic gives the scalar `value`.
DType type_of(Ir value, bool is_signed);

}  // namespace anyshape::native::finalizer
