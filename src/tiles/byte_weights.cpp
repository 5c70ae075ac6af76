#include "tiles/byte_weights.h"

#include "tensor/arithmetic.h"

namespace anyshape::tiles {

using tensor::Scalar;
using tensor::ScalarOp;

std::optional<ByteWeights> find_byte_weights(const tensor::Function& function, const Scalar& weight,
                                             std::span<const sym::Expr> axes) {
  const std::vector<Scalar> loads = tensor::loads_in(weight);
  if (loads.size() != 1 || !loads[0]->guards.empty()) return std::nullopt;
  const tensor::Op& source = function[loads[0]->source];
  if (source.kind != tensor::OpKind::constant || size_of(source.type) != 1) return std::nullopt;
  sym::Expr position =
      tensor::linear_index(loads[0]->indices, tensor::row_major_strides(source.shape));
  ByteWeights weights;
  for (const sym::Expr& axis : axes) {
    if (!axis.is_symbol()) return std::nullopt;
    const auto stride = sym::stride_of(position, axis.name());
    if (!stride || !stride->is_constant()) return std::nullopt;
    weights.strides.push_back(stride->offset());
    position = sym::substitute(position, {{axis.name(), 0}});
  }
  if (!position.is_constant()) return std::nullopt;
  weights.first = source.data.data + position.offset();
  for (size_t byte = 0; byte < weights.of_byte.size(); ++byte) {
    const Scalar value = tensor::rewrite(weight, [&](tensor::ScalarNode node) {
      return node.op == ScalarOp::load ? tensor::constant_bits(node.type, byte)
                                       : tensor::make(std::move(node));
    });
    if (value->op != ScalarOp::constant) return std::nullopt;
    weights.of_byte[byte] = static_cast<int>(tensor::to_integer(value->type, value->bits));
  }
  return weights;
}

}  // namespace anyshape::tiles
