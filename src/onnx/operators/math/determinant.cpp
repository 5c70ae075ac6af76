// Gaussian elimination with partial pivoting, a column in each iteration of a loop.

#include "onnx/control/control_flow.h"
#include "onnx/operators/math/reduce.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

/// `matrices` are [batch, n, n], and only their rows and columns from `step` on still matter.
std::vector<Tensor> eliminate(Node& node, const Tensor& matrices, const Tensor& products,
                              const Expr& step) {
  const Shape rows = part(matrices.shape, 0, 2);
  const Tensor magnitudes = node.builder.compute(rows, [&](const Indices& i) {
    const Scalar magnitude = unary(ScalarOp::abs, matrices.at({i[0], i[1], step}));
    return select(tensor::holds(i[1] - step), magnitude, number(magnitude, -1));
  });
  const Tensor best = find_extreme(node, magnitudes, 1, Reducer::max, false, false);
  const Tensor pivot_rows = node.builder.compute(rows, [&](const Indices& i) {
    return gathered(node, matrices, {i[0], 0, i[1]}, {1}, {best.at({i[0]})});
  });
  const auto is_best = [&](const Indices& i, const Expr& row) {
    return equal(best.at({i[0]}), tensor::index_value(row));
  };
  const Tensor reduced = node.builder.compute(matrices.shape, [&](const Indices& i) {
    const auto exchanged = [&](const Expr& column) {
      return select(is_best(i, i[1]), matrices.at({i[0], step, column}),
                    matrices.at({i[0], i[1], column}));
    };
    const Scalar pivot = pivot_rows.at({i[0], step});
    const Scalar zero = number(pivot, 0);
    const Scalar factor = select(equal(pivot, zero), zero, exchanged(step) / pivot);
    return select(tensor::holds(i[1] - step - 1),
                  exchanged(i[2]) - factor * pivot_rows.at({i[0], i[2]}), zero);
  });
  const Tensor extended = node.builder.compute(products.shape, [&](const Indices& i) {
    const Scalar product = products.at(i) * pivot_rows.at({i[0], step});
    return select(is_best(i, step), product, unary(ScalarOp::neg, product));
  });
  return {reduced, extended};
}

void determinant(Node& node) {
  const Tensor x = node.float_input(0);
  require_least_rank(x, 2, "its input");
  const Shape batch = part(x.shape, 0, x.rank() - 2);
  const Expr order = node.facts.require_equal(x.shape[batch.size()], x.shape.back(),
                                              {"its matrices are {} by {}, and must be square"});
  const Tensor matrices = node.builder.reshape(x, {sym::product(batch), order, order});
  const Tensor ones = node.builder.compute(
      {matrices.shape[0]}, [&](const Indices&) { return tensor::constant(x.type, 1); });
  const std::vector<Tensor> last =
      repeat(node.builder, order, {matrices, ones},
             [&](const Expr& step, const std::vector<Tensor>& carried) {
               return Iteration{eliminate(node, carried[0], carried[1], step)};
             });
  node.produce(node.builder.reshape(last[1], batch));
}

}  // namespace

Operators determinant_operators() { return {{"Det", determinant}}; }

}  // namespace anyshape::onnx
