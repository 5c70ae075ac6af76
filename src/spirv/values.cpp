#include "spirv/values.h"

#include "base/error.h"
#include "spirv/arithmetic.h"
#include "tensor/tile.h"

// Mesa 22.3's lavapipe takes the wrong side of a 64-bit select on an index from data, so such an
// index must stay in 32 bits even on a device that has Int64.

namespace anyshape::spirv {

using tensor::Scalar;
using tensor::ScalarOp;

DType Values::least_type(const Scalar& node) {
  if (node->type != DType::i64) return node->type;
  if (const auto found = least_types_.find(node.get()); found != least_types_.end()) {
    return found->second;
  }
  const std::span<const Scalar> operands = node->operands;
  DType least = DType::i64;
  switch (node->op) {
    case ScalarOp::constant:
      if (fits_32_bits(static_cast<int64_t>(node->bits))) least = DType::i32;
      break;
    case ScalarOp::index:
    case ScalarOp::checked_index:
      least = context_.indices.type_of(node->indices[0]);
      break;
    case ScalarOp::cast:
      if (operands[0]->type == DType::i32 || size_of(operands[0]->type) < 4) least = DType::i32;
      break;
    case ScalarOp::min:
    case ScalarOp::max:
    case ScalarOp::choose:
      least = least_type(operands);
      break;
    case ScalarOp::select:
      least = least_type(operands.subspan(1));
      break;
    default:
      break;
  }
  return least_types_[node.get()] = least;
}

DType Values::least_type(std::span<const Scalar> nodes) {
  for (const Scalar& node : nodes) {
    if (least_type(node) == DType::i64) return DType::i64;
  }
  return least_type(nodes.back());
}

Id Values::value(const Scalar& node, DType type) {
  Id& known = values_[{node.get(), type}];
  if (known == 0) known = emit(node, type);
  return known;
}

// lavapipe folds NaN × 0 and 0 / 0 to 0 if the zero is a constant, whatever the shader asks for. So
// a zero factor is hidden from it.
Id Values::factor(const Scalar& node) {
  if (node->op != ScalarOp::constant || node->bits != 0 || !is_float(node->type))
    return value(node);
  return emit_cast(context_.builder, node->type, DType::u32, context_.launch.hidden_zero());
}

Id Values::emit(const Scalar& node, DType type) {
  DType operand_type = type;
  switch (node->op) {
    case ScalarOp::constant:
      return context_.builder.constant(type, node->bits);
    case ScalarOp::index:
      return context_.indices.value(node->indices[0], type);
    case ScalarOp::load:
      return emit_load(*node);
    case ScalarOp::choose:
      return emit_choice(*node, type);
    case ScalarOp::checked_index:
      return emit_checked_index(*node, type);
    case ScalarOp::tile:
      return emit_tile(*node);
    case ScalarOp::bitcast:
      operand_type = node->operands[0]->type;
      break;
    case ScalarOp::cast:
      // A cast to a 64-bit integer computes its operand at full width, since an index may overflow
      // 32 bits.
      operand_type = size_of(type) == 8 && !is_float(type) ? node->operands[0]->type
                                                           : least_type(node->operands);
      break;
    case ScalarOp::equal:
    case ScalarOp::less:
    case ScalarOp::less_equal:
      operand_type = least_type(node->operands);
      break;
    default:
      break;
  }
  Words operands;
  const bool multiplies =
      node->op == ScalarOp::mul || node->op == ScalarOp::div || node->op == ScalarOp::multiply_add;
  for (const Scalar& operand : node->operands) {
    const DType wanted = operand->type == DType::i64 ? operand_type : operand->type;
    operands.push_back(multiplies ? factor(operand) : value(operand, wanted));
  }
  return emit_arithmetic(context_.builder, node->op, type, operand_type, operands);
}

Id Values::emit_load(const tensor::ScalarNode& load) {
  // All operands are evaluated before the symbols are defined, since an operand may hold another
  // indirect load that redefines them.
  Words data;
  for (const Scalar& operand : load.operands) data.push_back(value(operand, least_type(operand)));
  for (int position = 0; position < std::ssize(data); ++position) {
    context_.indices.define(tensor::data_index(position).name(),
                            least_type(load.operands[position]), data[position]);
  }
  return context_.memory.load(load.source, load.indices[0], context_.indices.all_hold(load.guards),
                              load.bits);
}

Id Values::emit_tile(const tensor::ScalarNode& tile) {
  const target::TileOperation& operation = tensor::tile_operation_of(tile);
  if (operation.feature != target::dot_product_feature) {
    internal_error("SPIR-V has no tile operation '{}'", operation.name);
  }
  Builder& builder = context_.builder;
  builder.require(spv::CapabilityDotProduct);
  builder.require(spv::CapabilityDotProductInput4x8BitPacked);
  Id sum = 0;
  for (size_t first = 0; first < tile.operands.size(); first += 2) {
    const Id dot = builder.pure(spv::OpSDot, DType::i32,
                                {value(tile.operands[first]), value(tile.operands[first + 1]),
                                 spv::PackedVectorFormatPackedVectorFormat4x8Bit});
    sum = sum == 0 ? dot : builder.pure(spv::OpIAdd, DType::i32, {sum, dot});
  }
  return sum;
}

Id Values::emit_choice(const tensor::ScalarNode& choice, DType type) {
  Builder& builder = context_.builder;
  const DType position_type = context_.indices.type_of(choice.indices[0]);
  const Id position = context_.indices.value(choice.indices[0]);
  Id result = value(choice.operands[0], type);
  for (size_t i = 1; i < choice.operands.size(); ++i) {
    const Id is_chosen =
        builder.pure(spv::OpIEqual, DType::boolean, {position, builder.constant(position_type, i)});
    result = builder.select(type, is_chosen, value(choice.operands[i], type), result);
  }
  return result;
}

Id Values::emit_checked_index(const tensor::ScalarNode& node, DType result_type) {
  Builder& builder = context_.builder;
  const bool is_wide = least_type(node.operands[0]) == DType::i64 ||
                       context_.indices.type_of(node.indices[0]) == DType::i64;
  const DType type = is_wide ? DType::i64 : DType::i32;
  const Id index = value(node.operands[0], type);
  const Id extent = context_.indices.value(node.indices[0], type);
  const Words key{spv::OpAtomicCompareExchange, static_cast<uint32_t>(node.source), index, extent,
                  condition_};
  const Id result = builder.once(key, [&] {
    const Id zero = builder.constant(type, 0);
    const Id is_negative = builder.pure(spv::OpSLessThan, DType::boolean, {index, zero});
    const Id wrapped =
        builder.select(type, is_negative, builder.pure(spv::OpIAdd, type, {index, extent}), index);
    const Id is_bad = builder.pure(spv::OpUGreaterThanEqual, DType::boolean, {wrapped, extent});
    builder.branch(condition_ == 0
                       ? is_bad
                       : builder.pure(spv::OpLogicalAnd, DType::boolean, {is_bad, condition_}),
                   [&] { context_.launch.report_fault(node.source, type, index, extent); });
    return builder.select(type, is_bad, zero, wrapped);
  });
  return emit_cast(builder, result_type, type, result);
}

}  // namespace anyshape::spirv
