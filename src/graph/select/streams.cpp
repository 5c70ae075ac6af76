#include "graph/select/streams.h"

#include <algorithm>

#include "sym/estimate.h"

namespace anyshape::graph {
namespace {

constexpr int64_t streams = 2;
constexpr int64_t least_stream_elements = 2048;
constexpr double least_elements = 64 * 1024;

sym::Expr step_of(const tensor::Op& op) { return tensor::reduction_axis(0, op.reduction[0]); }

}  // namespace

std::optional<tensor::Value> pack_in_streams(tensor::Function& function, tensor::Op op,
                                             const Contraction& contraction, int64_t width) {
  const int64_t depth = op.reduction.size() == 1 ? op.reduction[0].constant().value_or(0) : 0;
  if (depth % streams != 0 || depth * width < streams * least_stream_elements ||
      sym::estimate(op.shape[contraction.column_axis] * depth) < least_elements) {
    return std::nullopt;
  }
  const std::string first = tensor::reduction_axis_name(0);
  const tensor::Shape steps{streams, depth / streams};
  const tensor::Shape at = tensor::reduction_axes(steps);
  const tensor::Scalar panels =
      add_panels(function, op, contraction, width, steps,
                 tensor::substitute(contraction.columns, {{first, at[1] * streams + at[0]}}));
  op.body = contraction.rows * tensor::substitute(panels, {{first, sym::mod(step_of(op), streams)},
                                                           {tensor::reduction_axis_name(1),
                                                            sym::floor_div(step_of(op), streams)}});
  op.vector_axis = contraction.column_axis;
  return function.add(std::move(op));
}

int64_t streams_of(const tensor::Op& op) {
  if (op.reduction.size() != 1 || op.reduction[0].range().min <= streams ||
      !is_product_of_loads(op)) {
    return 1;
  }
  const tensor::Shape& indices = op.body->operands[1]->indices;
  return std::ranges::count(indices, sym::mod(step_of(op), streams)) > 0 ? streams : 1;
}

}  // namespace anyshape::graph
