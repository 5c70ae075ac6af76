#pragma once

#include <map>

#include "spirv/memory.h"

namespace anyshape::spirv {

/// Emits `matrix` statements, by SPV_KHR_cooperative_matrix.
class Matrices {
 public:
  Matrices(Builder& builder, Memory& memory, const kernel::Kernel& kernel)
      : builder_(builder), memory_(memory), kernel_(kernel) {}

  /// Loops have been unrolled, so that the index of each private matrix is a constant.
  void emit(const kernel::Statement& matrix);

 private:
  enum class Use : uint32_t { first_operand, second_operand, sums };

  kernel::Matrices shape_of(int buffer) const;
  Id component_type(DType type);
  Id type_of(int buffer, Use use, DType component);
  Id type_of_sums(int buffer);
  Id variable(int buffer, const sym::Expr& index);
  Words place_of(int buffer, const sym::Expr& index);
  Id load_operand(const tensor::Scalar& load, Use use, DType component);
  Id load_sums(int buffer, const sym::Expr& index);
  void store_sums(int buffer, const sym::Expr& index, Id sums);

  Builder& builder_;
  Memory& memory_;
  const kernel::Kernel& kernel_;
  std::map<std::pair<int, int64_t>, Id> variables_;
};

}  // namespace anyshape::spirv
