#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// The forms of a `matrix` statement, in which `sums` is private and the others are not.
/// Where `sums` has fragments, so may `a`: f32 ones, which are rounded to `b`'s type. `b` is then
/// bitcast to f32, only to make the types agree.
enum class MatrixAction {
  fill,          ///< sums[i] = a constant
  multiply_add,  ///< sums[i] += a[j] * b[k]
  scale,         ///< sums[i] *= tile[j], component by component, for f32
  store,         ///< tile[j] = sums[i]
};

inline MatrixAction action_of(const Statement& matrix) {
  if (matrix.reducer == tensor::Reducer::product) return MatrixAction::scale;
  if (matrix.stored->op == tensor::ScalarOp::constant) return MatrixAction::fill;
  return matrix.stored->op == tensor::ScalarOp::load ? MatrixAction::store
                                                     : MatrixAction::multiply_add;
}

/// The load of `a` or `b` in a product.
inline const tensor::Scalar& matrix_operand(const tensor::Scalar& product, int side) {
  const tensor::Scalar& operand = product->operands[side];
  return operand->op == tensor::ScalarOp::bitcast ? operand->operands[0] : operand;
}

inline bool has_fragments(const Buffer& buffer) {
  return buffer.matrices && buffer.matrices->has_fragments;
}

inline DType half_of(const Buffer& buffer) { return buffer.matrices.value_or(Matrices()).half; }

/// In workgroup memory a matrix, and each of its rows or columns, starts at a multiple of this.
/// Only the finaliser also takes rows or columns at half of that.
inline constexpr int matrix_alignment_words = 4;

/// The type that the matrix units take from an operand's `buffer`.
inline DType operand_type_of(const Buffer& buffer) {
  return buffer.type == DType::i32 ? DType::i8 : half_of(buffer);
}

/// How many of a matrix's components share an element of `buffer`.
inline int components_a_word(const Buffer& buffer) { return buffer.type == DType::u32 ? 2 : 1; }

bool uses_matrices(const Kernel& kernel);

/// What is wrong with a `matrix` statement, whose buffers exist; empty if nothing is.
std::string_view matrix_problem(const Kernel& kernel, const Statement& matrix);

}  // namespace anyshape::kernel
