#include "graph/quantize/bfloat16_dots.h"

#include "graph/quantize/fixed_point.h"
#include "graph/quantize/integer_product.h"
#include "target/tuning/selection.h"
#include "tensor/tile.h"
#include "tiles/dot_product.h"
#include "tiles/words.h"

namespace anyshape::graph {

using sym::Expr;
using tensor::cast;
using tensor::Scalar;
using tensor::Shape;

bool suits_bfloat16(const tensor::Op& op, const Contraction& contraction,
                    const target::Target& target) {
  const auto is_wide = [](const Expr& channels) {
    return channels.range().min >= tuning::least_bfloat16_channels;
  };
  return tiles::find_bfloat16_operation(target) != nullptr && op.rank() == 4 &&
         sym::product(op.reduction) != op.reduction.back() && is_wide(op.reduction.back()) &&
         is_wide(op.shape[contraction.column_axis]);
}

std::optional<tensor::Value> add_bfloat16_dots(tensor::Function& function, const tensor::Op& op,
                                               const Contraction& contraction,
                                               const target::Target& target) {
  const target::TileOperation* operation = tiles::find_bfloat16_operation(target);
  const bool pays = suits_bfloat16(op, contraction, target)
                        ? can_round(function, op, contraction)
                        : rounding_pays(function, op, contraction);
  if (operation == nullptr || !pays) return std::nullopt;
  const int depth_axis = find_depth_axis(function, op, contraction.rows);
  IntegerProduct product(function, op, contraction, depth_axis);
  Shape reduction = op.reduction;
  const Expr words = reduction.back() = sym::ceil_div(product.depth, 2);
  const auto bits = [](const Scalar& value) {
    return cast(DType::i32, tensor::bitcast(DType::u16, cast(DType::bf16, value)));
  };
  Shape indices = tensor::output_axes(product.row_shape);
  indices.insert(indices.begin() + depth_axis, tensor::reduction_axes(op.reduction).back());
  const tensor::Value rows = product.add_neighbour_words(
      words, bits(tensor::load(function, contraction.rows->source, indices)), DType::u16);
  const Expr word = tensor::reduction_axis(product.last_axis, words);
  const Scalar panels = product.store(
      reduction, tiles::word_of(product.spaced(bits(contraction.columns), 2 * word, 1, 2), 16),
      narrow_panel_width(target, op.shape[contraction.column_axis]));
  return product.add_packed(reduction,
                            tensor::tile(*operation, {product.load_rows(rows, {word}), panels}));
}

}  // namespace anyshape::graph
