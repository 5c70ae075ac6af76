#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// The three forms of a `matrix` statement, in which `sums` is private and the others are not.
enum class MatrixAction {
  fill,          ///< sums[i] = a constant
  multiply_add,  ///< sums[i] += a[j] * b[k]
  store,         ///< tile[j] = sums[i]
};

inline MatrixAction action_of(const Statement& matrix) {
  if (matrix.stored->op == tensor::ScalarOp::constant) return MatrixAction::fill;
  return matrix.stored->op == tensor::ScalarOp::load ? MatrixAction::store
                                                     : MatrixAction::multiply_add;
}

/// In workgroup memory a matrix, and each of its rows or columns, starts at a multiple of this.
inline constexpr int matrix_alignment_words = 4;

/// How many of a matrix's components share an element of `buffer`.
inline int components_a_word(const Buffer& buffer) { return buffer.type == DType::u32 ? 2 : 1; }

bool uses_matrices(const Kernel& kernel);

/// What is wrong with a `matrix` statement, whose buffers exist; empty if nothing is.
std::string_view matrix_problem(const Kernel& kernel, const Statement& matrix);

}  // namespace anyshape::kernel
