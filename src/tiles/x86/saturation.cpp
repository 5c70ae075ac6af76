#include "tiles/x86/saturation.h"

#include <utility>

#include "tiles/words.h"
#include "tiles/x86/excess.h"

namespace anyshape::tiles::x86 {

using sym::Expr;
using tensor::Function;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

// Gathers the bytes of `rows` that `k_indices` name, as in an Excess, into words of their own.
Value add_repeated_values(Function& function, Value rows, const Array& k_indices) {
  const Value table = function.add(tensor::constant_op(k_indices));
  Shape shape = function[rows].shape;
  const Scalar words = word_constant(shape.back().offset());
  shape.back() = k_indices.shape[1];
  Shape at = tensor::output_axes(shape);
  const Expr word = std::exchange(at.back(), tensor::data_index(0));
  std::vector<Scalar> bytes;
  for (int part = 0; part < 4; ++part) {
    const Scalar k = tensor::load(function, table, {part, word});
    const Scalar holder = tensor::indirect_load(
        rows, DType::i32, at, {tensor::cast(DType::i64, tensor::apply(ScalarOp::rem, {k, words}))});
    bytes.push_back(tensor::apply(ScalarOp::shift_right, {holder, k / words * word_constant(8)}));
  }
  return function.add(tensor::compute_op(shape, word_of(bytes, 8)));
}

class CutDownPairs final : public DotProduct {
 public:
  CutDownPairs(const target::TileOperation& operation, const IntegerContraction& contraction,
               Expr column, Excess excess)
      : DotProduct(operation, contraction),
        column_(std::move(column)),
        excess_(std::move(excess)) {}

  bool spreads_words() const override { return true; }

  PackedOperands pack(Function& function, Value rows, const WeightsOfWord& weights) const override {
    const Expr own_words = function[rows].shape.back();
    const int64_t extra_words = excess_.k_indices.shape[1];
    const Expr word = tensor::reduction_axis(0, own_words + extra_words);
    std::vector<Scalar> bytes = weights(word);
    for (const int second : {1, 3}) {
      bytes[second] = without_excess(bytes[second - 1], bytes[second]);
    }
    if (extra_words == 0) return {rows, word_of(bytes, 8)};

    const Expr extra_word = word - own_words;
    const Scalar extra =
        tensor::guarded_load(function.add(tensor::constant_op(excess_.weights)),
                             {extra_word, column_}, {extra_word}, word_constant(0));
    const Value repeated = add_repeated_values(function, rows, excess_.k_indices);
    return {function.add(tensor::concat_op(function, {rows, repeated}, function[rows].rank() - 1)),
            tensor::select(tensor::holds(extra_word), extra, word_of(bytes, 8))};
  }

 private:
  Expr column_;
  Excess excess_;
};

}  // namespace

std::unique_ptr<DotProduct> without_saturation(const target::TileOperation& operation,
                                               const Function& function,
                                               const IntegerContraction& contraction) {
  if (contraction.reduction.size() != 1 || !contraction.reduction[0].is_constant() ||
      !contraction.columns.is_constant()) {
    return nullptr;
  }
  const Expr column = tensor::output_axis(contraction.column_axis, contraction.columns);
  auto excess = find_excess(function, contraction.weight,
                            tensor::reduction_axis(0, contraction.reduction[0]), column);
  if (!excess) return nullptr;
  return std::make_unique<CutDownPairs>(operation, contraction, column, std::move(*excess));
}

}  // namespace anyshape::tiles::x86
