// Gaussian elimination with partial pivoting, a column in each iteration of a loop.

#include "onnx/control/control_flow.h"
#include "onnx/operators/math/reduce.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

/// The row from `step` on with the largest element in that column.
struct Pivots {
  Tensor positions;  ///< [batch]
  Tensor rows;       ///< [batch, columns]

  Scalar is_at(const Expr& matrix, const Expr& row) const {
    return equal(positions.at({matrix}), tensor::index_value(row));
  }
};

Pivots find_pivots(Node& node, const Tensor& matrices, const Expr& step) {
  const Tensor magnitudes = node.builder.compute(part(matrices.shape, 0, 2), [&](const Indices& i) {
    const Scalar magnitude = unary(ScalarOp::abs, matrices.at({i[0], i[1], step}));
    return select(tensor::holds(i[1] - step), magnitude, number(magnitude, -1));
  });
  const Tensor best = find_extreme(node, magnitudes, 1, Reducer::max, false, false);
  return {best, node.builder.compute({matrices.shape[0], matrices.shape[2]}, [&](const Indices& i) {
            return gathered(node, matrices, {i[0], 0, i[1]}, {1}, {best.at({i[0]})});
          })};
}

/// The element at `i`, once the pivot's row has changed places with row `step`, and has cleared
/// that column.
Scalar eliminated(const Tensor& matrices, const Pivots& pivots, const Expr& step,
                  const Indices& i) {
  const auto exchanged = [&](const Expr& column) {
    return select(pivots.is_at(i[0], i[1]), matrices.at({i[0], step, column}),
                  matrices.at({i[0], i[1], column}));
  };
  const Scalar pivot = pivots.rows.at({i[0], step});
  const Scalar zero = number(pivot, 0);
  const Scalar factor = select(equal(pivot, zero), zero, exchanged(step) / pivot);
  return exchanged(i[2]) - factor * pivots.rows.at({i[0], i[2]});
}

/// As [batch, n, n].
Tensor square_matrices(Node& node, const Tensor& x) {
  require_least_rank(x, 2, "its input");
  const Expr order = node.facts.require_equal(x.shape[x.rank() - 2], x.shape.back(),
                                              {"its matrices are {} by {}, and must be square"});
  return node.builder.reshape(x, {sym::product(part(x.shape, 0, x.rank() - 2)), order, order});
}

void determinant(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor matrices = square_matrices(node, x);
  const Tensor ones = node.builder.compute(
      {matrices.shape[0]}, [&](const Indices&) { return tensor::constant(x.type, 1); });
  const Tensors last = repeat(
      node.builder, matrices.shape[1], {matrices, ones},
      [&](const Expr& step, const Tensors& carried) {
        const Pivots pivots = find_pivots(node, carried[0], step);
        // Only the rows below the pivot still matter.
        const Tensor reduced = node.builder.compute(matrices.shape, [&](const Indices& i) {
          return select(tensor::holds(i[1] - step - 1), eliminated(carried[0], pivots, step, i),
                        tensor::constant(x.type, 0));
        });
        const Tensor products = node.builder.compute(ones.shape, [&](const Indices& i) {
          const Scalar product = carried[1].at(i) * pivots.rows.at({i[0], step});
          return select(pivots.is_at(i[0], step), product, unary(ScalarOp::neg, product));
        });
        return Iteration{{reduced, products}};
      });
  node.produce(node.builder.reshape(last[1], part(x.shape, 0, x.rank() - 2)));
}

/// Gauss-Jordan elimination, with the identity beside each matrix.
void inverse(Node& node) {
  const Tensor x = node.float_input(0);
  const Tensor matrices = square_matrices(node, x);
  const Expr& order = matrices.shape[1];
  const auto on_diagonal = [](const Expr& a, const Expr& b) {
    return equal(tensor::index_value(a), tensor::index_value(b));
  };
  const Tensor identities = node.builder.compute(matrices.shape, [&](const Indices& i) {
    return tensor::cast(x.type, on_diagonal(i[1], i[2]));
  });
  const Tensor wide = concatenate(node, {matrices, identities}, 2);
  const Tensors last =
      repeat(node.builder, order, {wide}, [&](const Expr& step, const Tensors& carried) {
        const Pivots pivots = find_pivots(node, carried[0], step);
        return Iteration{{node.builder.compute(wide.shape, [&](const Indices& i) {
          return select(on_diagonal(i[1], step),
                        pivots.rows.at({i[0], i[2]}) / pivots.rows.at({i[0], step}),
                        eliminated(carried[0], pivots, step, i));
        })}};
      });
  node.produce(node.builder.reshape(narrow(node, last[0], 2, order, order), x.shape));
}

}  // namespace

Operators determinant_operators() {
  return {{"Det", determinant}, {"com.microsoft.Inverse", inverse}};
}

}  // namespace anyshape::onnx
