#include "kernel/matrices.h"

#include <algorithm>

#include "tensor/patterns.h"

namespace anyshape::kernel {
namespace {

bool holds_sums(const Buffer& buffer) {
  return buffer.matrices && buffer.space == MemorySpace::private_ &&
         (buffer.type == DType::f32 || buffer.type == DType::i32);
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

// Whether `sums` and the matrix of `tile` at `index` can take each other's place.
bool are_alike(const Buffer& sums, const Buffer& tile, const sym::Expr& index) {
  return holds_sums(sums) && !has_fragments(sums) && holds_tile(tile, sums.type, index) &&
         has_shape(sums, tile.matrices->rows, tile.matrices->columns);
}

bool is_product(const Kernel& kernel, const Buffer& target, const tensor::Scalar& value) {
  const Matrices sums = target.matrices.value_or(Matrices());
  const auto is_operand = [&](int side) {
    const tensor::Scalar& load = matrix_operand(value, side);
    if (!is_plain_load(load)) return false;
    const Buffer& buffer = kernel.buffers[load->source];
    if (has_fragments(buffer)) return side == 0 && sums.has_fragments && holds_sums(buffer);
    if (target.type == DType::f32) return holds_tile(buffer, DType::u32, load->indices[0]);
    // The bytes of a word are neighbours along K.
    return holds_tile(buffer, DType::i32, load->indices[0]) &&
           (side == 0 ? buffer.matrices->column_stride : buffer.matrices->row_stride) == 1;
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
  const bool is_added = matrix.reducer == tensor::Reducer::sum;
  if (!target.matrices) return "the buffer holds no matrices";
  if (!matrix.guards.empty() || is_added != (action == MatrixAction::multiply_add)) {
    return "it has no guards, and only a product is added";
  }
  if (has_fragments(target) && action != MatrixAction::multiply_add) {
    return "fragments only take products";
  }
  if (action == MatrixAction::store) {
    const bool fits =
        is_plain_load(value) && are_alike(kernel.buffers[value->source], target, matrix.value);
    return fits ? "" : "sums go to an aligned matrix of their type and shape in workgroup memory";
  }
  if (!holds_sums(target)) return "sums must be private, and f32 or i32";
  if (action == MatrixAction::fill)
    return value->type == target.type ? "" : "it needs a value of their type";
  if (action == MatrixAction::scale) {
    const bool fits = target.type == DType::f32 && is_plain_load(value) &&
                      are_alike(target, kernel.buffers[value->source], value->indices[0]);
    return fits ? ""
                : "sums are scaled by an aligned f32 matrix of their shape in workgroup memory";
  }
  return is_product(kernel, target, value)
             ? ""
             : "it needs two aligned matrices in workgroup memory, whose shapes and types fit";
}

}  // namespace anyshape::kernel
