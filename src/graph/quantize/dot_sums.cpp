#include "graph/quantize/dot_sums.h"

#include <vector>

#include "graph/select/few_channels.h"
#include "tensor/tile.h"

namespace anyshape::graph {

using sym::Expr;
using tensor::Scalar;
using tensor::Shape;
using tensor::Value;

namespace {

// The product's reduction axes, with `length` in place of K.
Shape reduction_with(const IntegerProduct& product, const Expr& length) {
  Shape reduction = product.op.reduction;
  reduction.back() = length;
  return reduction;
}

// A word with only two weights takes 16 bits in a panel.
Scalar store_weights(IntegerProduct& product, const target::TileOperation& operation,
                     const Shape& reduction, const Scalar& word, int64_t width) {
  const DType stored = operation.k / operation.words == 2 ? DType::u16 : DType::i32;
  return tensor::cast(DType::i32, product.store(reduction, tensor::cast(stored, word), width));
}

}  // namespace

std::unique_ptr<tiles::DotProduct> find_dot_product(const IntegerProduct& product,
                                                    const Scalar& weight,
                                                    const target::Target& target,
                                                    const tiles::Fits& fits) {
  const int column_axis = product.contraction.column_axis;
  return tiles::find_dot_product(target, fits, product.function,
                                 {.weight = weight,
                                  .reduction = product.op.reduction,
                                  .column_axis = column_axis,
                                  .columns = product.op.shape[column_axis],
                                  .is_batched = !product.contraction.batch_axes.empty()});
}

Expr count_words(const IntegerProduct& product, const tiles::DotProduct& dot) {
  return dot.operation().words * sym::ceil_div(product.depth, dot.operation().k);
}

Scalar add_dot_sum(IntegerProduct& product, const tiles::DotProduct& dot, RowWords rows,
                   const tiles::WeightsOfWord& weights, int64_t width) {
  tensor::Function& function = product.function;
  const Value first_added = function.size();
  const tiles::PackedOperands packed = dot.pack(function, rows.words, weights);
  for (Value added = first_added; added < function.size(); ++added) {
    function[added].origins = product.op.origins;
  }

  // An operation that takes several words of each operand gets them from equal parts of K. In a
  // panel they lie side by side, along one more reduction axis.
  const target::TileOperation& operation = dot.operation();
  const Expr iterations = sym::floor_div(function[packed.rows].shape.back(), operation.words);
  const Shape reduction = reduction_with(product, iterations);
  const auto word_in = [&](const Expr& part) {
    return tensor::reduction_axis(product.last_axis, iterations) + part * iterations;
  };
  const auto weights_in = [&](const Expr& part) {
    return tensor::substitute(packed.weights, {{product.k_name, word_in(part)}});
  };
  const int part_axis = product.last_axis + 1;
  Shape stored = reduction;
  stored.emplace_back(operation.words);
  const Scalar panels =
      store_weights(product, operation, stored,
                    weights_in(tensor::reduction_axis(part_axis, operation.words)), width);

  std::vector<Scalar> a;
  std::vector<Scalar> b;
  std::vector<Scalar> b_in_panels;
  for (int part = 0; part < operation.words; ++part) {
    const Scalar word = product.load_rows(packed.rows, {word_in(part)}, rows.padding);
    a.push_back(load_few_channels(function, product.op, word));
    b.push_back(weights_in(part));
    b_in_panels.push_back(
        tensor::substitute(panels, {{tensor::reduction_axis_name(part_axis), part}}));
  }

  std::vector<Scalar> surplus = dot.surplus(a, b);
  for (Scalar& term : surplus) term = product.add_side_sum(reduction, term);

  std::vector<Scalar> operands = std::move(a);
  operands.insert(operands.end(), b_in_panels.begin(), b_in_panels.end());
  const Value sums = product.add_packed(reduction, tensor::tile(operation, std::move(operands)));
  Scalar sum = tensor::load(function, sums, tensor::output_axes(product.op.shape));
  for (const Scalar& term : surplus) sum = sum - term;
  return sum;
}

Scalar add_row_sum(IntegerProduct& product, const tiles::DotProduct& dot, RowWords rows) {
  const Expr words = product.function[rows.words].shape.back();
  const Scalar word = product.load_rows(
      rows.words, {tensor::reduction_axis(product.last_axis, words)}, rows.padding);
  return product.add_side_sum(reduction_with(product, words), dot.sum_of(word));
}

}  // namespace anyshape::graph
