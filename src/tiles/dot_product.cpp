#include "tiles/dot_product.h"

#include "base/error.h"
#include "tensor/tile.h"
#include "tiles/words.h"
#include "tiles/x86/cross_terms.h"
#include "tiles/x86/saturation.h"

namespace anyshape::tiles {

using target::Caveat;
using target::TileOperation;
using tensor::Scalar;

namespace {

std::unique_ptr<DotProduct> make_exact(const TileOperation& operation, const target::Target& target,
                                       const tensor::Function& function,
                                       const IntegerContraction& contraction) {
  switch (operation.caveat) {
    case Caveat::none:
      return std::make_unique<DotProduct>(operation, contraction);
    case Caveat::saturates_pairs:
      return x86::without_saturation(operation, function, contraction);
    case Caveat::adds_cross_terms:
      return x86::without_cross_terms(operation, target, contraction);
  }
  internal_error("tile operation '{}' has an unknown caveat", operation.name);
}

}  // namespace

DotProduct::DotProduct(const TileOperation& operation, const IntegerContraction& contraction)
    : operation_(operation), k_axis_(static_cast<int>(contraction.reduction.size()) - 1) {}

PackedOperands DotProduct::pack(tensor::Function& function, tensor::Value rows,
                                const WeightsOfWord& weights) const {
  return {rows, word_of(weights(tensor::reduction_axis(k_axis_, function[rows].shape.back())), 8)};
}

std::vector<Scalar> DotProduct::surplus(std::span<const Scalar> /*a*/,
                                        std::span<const Scalar> /*b*/) const {
  return {};
}

Scalar DotProduct::sum_of(const Scalar& word) const {
  const std::vector<Scalar> ones(operation_.k / operation_.words, word_constant(1));
  std::vector<Scalar> operands(size_t{2} * operation_.words, word_constant(0));
  operands[0] = word;
  operands[operation_.words] = word_of(ones, 8);
  return tensor::tile(operation_, std::move(operands));
}

std::unique_ptr<DotProduct> find_dot_product(const target::Target& target, const Fits& fits,
                                             const tensor::Function& function,
                                             const IntegerContraction& contraction) {
  for (const TileOperation& operation : target::tile_operations()) {
    if (operation.packing != target::Packing::words || !is_available(operation, target) ||
        !fits(operation)) {
      continue;
    }
    if (auto dot = make_exact(operation, target, function, contraction)) return dot;
  }
  return nullptr;
}

const TileOperation* find_exact_operation(const target::Target& target, const Fits& fits) {
  return find_tile_operation(target, [&](const TileOperation& operation) {
    return operation.packing == target::Packing::words && operation.caveat == Caveat::none &&
           fits(operation);
  });
}

const TileOperation* find_bfloat16_operation(const target::Target& target) {
  return find_exact_operation(
      target, [](const TileOperation& operation) { return operation.b.type == DType::bf16; });
}

const TileOperation* find_int16_operation(const target::Target& target) {
  return find_exact_operation(
      target, [](const TileOperation& operation) { return operation.b.type == DType::i16; });
}

}  // namespace anyshape::tiles
