#include "kernel/matrices.h"

#include <algorithm>

#include "tensor/patterns.h"

namespace anyshape::kernel {
namespace {

bool holds_sums(const Buffer& buffer) {
  return buffer.matrices && buffer.space == MemorySpace::private_ && buffer.type == DType::f32;
}

bool holds_tile(const Buffer& buffer, DType type, const sym::Expr& index) {
  if (!buffer.matrices || buffer.space != MemorySpace::workgroup || buffer.type != type) {
    return false;
  }
  const auto [unit, stride] =
      std::minmax(buffer.matrices->row_stride, buffer.matrices->column_stride);
  return unit == 1 && stride % (matrix_alignment_words / 2 * components_a_word(buffer)) == 0 &&
         sym::exact_div(index, matrix_alignment_words);
}

bool has_shape(const Buffer& buffer, int rows, int columns) {
  return buffer.matrices && buffer.matrices->rows == rows && buffer.matrices->columns == columns;
}

bool is_product(const Kernel& kernel, const Matrices& sums, const tensor::Scalar& value) {
  const auto is_operand = [&](int side) {
    const tensor::Scalar& load = matrix_operand(value, side);
    if (!is_plain_load(load)) return false;
    const Buffer& buffer = kernel.buffers[load->source];
    if (has_fragments(buffer)) return side == 0 && sums.has_fragments && holds_sums(buffer);
    return holds_tile(buffer, DType::u32, load->indices[0]);
  };
  if (value->op != tensor::ScalarOp::mul || !is_operand(0) || !is_operand(1)) return false;
  const Buffer& first = kernel.buffers[matrix_operand(value, 0)->source];
  const int depth = first.matrices.value_or(Matrices()).columns;
  const Buffer& second = kernel.buffers[matrix_operand(value, 1)->source];
  return has_shape(first, sums.rows, depth) && has_shape(second, depth, sums.columns) &&
         (has_fragments(first) || half_of(first) == half_of(second));
}

}  // namespace

bool uses_matrices(const Kernel& kernel) {
  return std::ranges::any_of(kernel.buffers,
                             [](const Buffer& buffer) { return buffer.matrices.has_value(); });
}

std::string_view matrix_problem(const Kernel& kernel, const Statement& matrix) {
  const Buffer& target = kernel.buffers[matrix.buffer];
  const tensor::Scalar& value = matrix.stored;
  const MatrixAction action = action_of(matrix);
  const auto reducer =
      action == MatrixAction::multiply_add ? tensor::Reducer::sum : tensor::Reducer::none;
  if (!target.matrices) return "the buffer holds no matrices";
  if (!matrix.guards.empty() || matrix.reducer != reducer) {
    return "it has no guards, and only a product is added";
  }
  if (has_fragments(target) && action != MatrixAction::multiply_add) {
    return "fragments only take products";
  }
  if (action == MatrixAction::store) {
    const Buffer& source = kernel.buffers[value->source];
    const bool fits = is_plain_load(value) && holds_sums(source) && !has_fragments(source) &&
                      holds_tile(target, DType::f32, matrix.value) &&
                      has_shape(source, target.matrices->rows, target.matrices->columns);
    return fits ? "" : "sums go to an aligned f32 matrix of their shape in workgroup memory";
  }
  if (!holds_sums(target)) return "sums must be private and f32";
  if (action == MatrixAction::fill) return value->type == DType::f32 ? "" : "it needs an f32";
  return is_product(kernel, *target.matrices, value)
             ? ""
             : "it needs two aligned matrices in workgroup memory, whose shapes and types fit";
}

}  // namespace anyshape::kernel
