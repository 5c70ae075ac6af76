#include "graph/quantize/bfloat16_dots.h"

#include "graph/quantize/fixed_point.h"
#include "graph/quantize/integer_product.h"
#include "tensor/tile.h"
#include "tiles/dot_product.h"
#include "tiles/words.h"

namespace anyshape::graph {

using sym::Expr;
using tensor::cast;
using tensor::Scalar;
using tensor::Shape;

std::optional<tensor::Value> add_bfloat16_dots(tensor::Function& function, const tensor::Op& op,
                                               const Contraction& contraction,
                                               const target::Target& target) {
  const target::TileOperation* operation = tiles::find_exact_operation(
      target, [](const target::TileOperation& row) { return row.a.type == DType::bf16; });
  if (operation == nullptr || !rounding_pays(function, op, contraction)) return std::nullopt;
  const int depth_axis = find_depth_axis(function, op, contraction.rows);
  IntegerProduct product(function, op, contraction, depth_axis);
  Shape reduction = op.reduction;
  const Expr words = reduction.back() = sym::ceil_div(product.depth, 2);
  // A word holds a K index from each half of K, so that packing works on whole vectors.
  const auto word_of = [&](const Scalar& value, const Expr& word) {
    const Scalar bits = cast(DType::i32, tensor::bitcast(DType::u16, cast(DType::bf16, value)));
    return tiles::word_of(product.spaced(bits, word, words, 2), 16);
  };
  const tensor::Value rows = product.add_row_words({words}, [&](const Shape& at) {
    Shape indices = tensor::output_axes(product.row_shape);
    indices.insert(indices.begin() + depth_axis, tensor::reduction_axes(op.reduction).back());
    return word_of(tensor::load(function, contraction.rows->source, indices), at[0]);
  });
  const Expr word = tensor::reduction_axis(product.last_axis, words);
  const Scalar panels =
      product.store(reduction, word_of(contraction.columns, word),
                    narrow_panel_width(target, op.shape[contraction.column_axis]));
  return product.add_packed(reduction,
                            tensor::tile(*operation, {product.load_rows(rows, {word}), panels}));
}

}  // namespace anyshape::graph
