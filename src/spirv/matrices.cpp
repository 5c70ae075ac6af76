#include "spirv/matrices.h"

#include <algorithm>

#include "base/error.h"
#include "kernel/fragments.h"
#include "kernel/matrices.h"

namespace anyshape::spirv {
namespace {

// Older SPIR-V headers lack the extension's numbers.
// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
constexpr auto op_type = static_cast<spv::Op>(4456);
constexpr auto op_load = static_cast<spv::Op>(4457);
constexpr auto op_store = static_cast<spv::Op>(4458);
constexpr auto op_multiply_add = static_cast<spv::Op>(4459);
// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
constexpr uint32_t row_major = 0;
constexpr uint32_t column_major = 1;
// The operand that declares the components of A, B, C and the result as signed.
constexpr uint32_t all_signed = 0xF;

}  // namespace

kernel::Matrices Matrices::shape_of(int buffer) const {
  return kernel_.buffers[buffer].matrices.value_or(kernel::Matrices());
}

Id Matrices::component_type(DType type) {
  switch (type) {
    case DType::f16:
      return builder_.float16_type();
    case DType::bf16:
      return builder_.bfloat16_type();
    case DType::i8:
      return builder_.memory_type(type);
    default:
      return builder_.type(type);
  }
}

Id Matrices::type_of(int buffer, Use use, DType component) {
  kernel::Matrices shape = shape_of(buffer);
  if (component == DType::i8) (use == Use::first_operand ? shape.columns : shape.rows) *= 4;
  return builder_.unique_type(
      op_type,
      {component_type(component), builder_.word(spv::ScopeSubgroup), builder_.word(shape.rows),
       builder_.word(shape.columns), builder_.word(static_cast<uint32_t>(use))});
}

Id Matrices::type_of_sums(int buffer) {
  return type_of(buffer, Use::sums, kernel_.buffers[buffer].type);
}

Id Matrices::variable(int buffer, const sym::Expr& index) {
  if (!index.is_constant()) {
    internal_error("kernel '{}' picks a matrix of '{}' at run time", kernel_.name,
                   kernel_.buffers[buffer].name);
  }
  Id& variable = variables_[{buffer, index.offset()}];
  if (variable == 0) {
    variable = builder_.variable(spv::StorageClassFunction, type_of_sums(buffer));
  }
  return variable;
}

// The pointer, layout and stride of a matrix load or store, and its memory operands. The stride is
// in units of the pointer's element type.
Words Matrices::place_of(int buffer, const sym::Expr& index) {
  const kernel::Matrices shape = shape_of(buffer);
  const int words =
      std::max(shape.row_stride, shape.column_stride) / components_a_word(kernel_.buffers[buffer]);
  const bool has_quads = words % kernel::matrix_alignment_words == 0;
  return {has_quads ? memory_.quad_pointer(buffer, index) : memory_.word_pointer(buffer, index),
          builder_.word(shape.column_stride == 1 ? row_major : column_major),
          builder_.word(has_quads ? words / kernel::matrix_alignment_words : words),
          spv::MemoryAccessNonPrivatePointerMask};
}

Id Matrices::load_operand(const tensor::Scalar& load, Use use, DType component) {
  const Id type = type_of(load->source, use, component);
  if (has_fragments(kernel_.buffers[load->source])) {
    return builder_.pure(spv::OpFConvert, type, {load_sums(load->source, load->indices[0])});
  }
  const Words place = place_of(load->source, load->indices[0]);
  const auto buffer = static_cast<uint32_t>(load->source);
  return builder_.once({op_load, type, place[0], buffer, memory_.version(load->source)},
                       [&] { return builder_.instruction(op_load, type, place); });
}

Id Matrices::load_sums(int buffer, const sym::Expr& index) {
  const Id type = type_of_sums(buffer);
  if (!has_fragments(kernel_.buffers[buffer])) {
    return builder_.instruction(spv::OpLoad, type, {variable(buffer, index)});
  }
  Id sums = builder_.pure(spv::OpCompositeConstruct, type, {builder_.constant(DType::f32, 0)});
  for (uint32_t component = 0; component < kernel::fragment_components; ++component) {
    sums = builder_.pure(spv::OpCompositeInsert, type,
                         {memory_.load(buffer, index + component), sums, component});
  }
  return sums;
}

void Matrices::store_sums(int buffer, const sym::Expr& index, Id sums) {
  if (!has_fragments(kernel_.buffers[buffer])) {
    return builder_.statement(spv::OpStore, {variable(buffer, index), sums});
  }
  for (uint32_t component = 0; component < kernel::fragment_components; ++component) {
    memory_.store(buffer, index + component,
                  builder_.pure(spv::OpCompositeExtract, DType::f32, {sums, component}));
  }
}

void Matrices::emit(const kernel::Statement& matrix) {
  const tensor::Scalar& value = matrix.stored;
  const Id type = type_of_sums(matrix.buffer);
  const auto set_sums = [&](Id result) { store_sums(matrix.buffer, matrix.value, result); };
  switch (action_of(matrix)) {
    case kernel::MatrixAction::fill:
      return set_sums(builder_.instruction(spv::OpCompositeConstruct, type,
                                           {builder_.constant(value->type, value->bits)}));
    case kernel::MatrixAction::multiply_add: {
      const tensor::Scalar& second = kernel::matrix_operand(value, 1);
      const DType component = operand_type_of(kernel_.buffers[second->source]);
      Words operands{load_operand(kernel::matrix_operand(value, 0), Use::first_operand, component),
                     load_operand(second, Use::second_operand, component),
                     load_sums(matrix.buffer, matrix.value)};
      if (component == DType::i8) operands.push_back(all_signed);
      return set_sums(builder_.instruction(op_multiply_add, type, operands));
    }
    case kernel::MatrixAction::scale:
      return set_sums(builder_.instruction(
          spv::OpFMul, type,
          {load_sums(matrix.buffer, matrix.value), load_operand(value, Use::sums, DType::f32)}));
    case kernel::MatrixAction::store: {
      Words operands = place_of(matrix.buffer, matrix.value);
      operands.insert(operands.begin() + 1, load_sums(value->source, value->indices[0]));
      return builder_.statement(op_store, operands);
    }
  }
}

}  // namespace anyshape::spirv
