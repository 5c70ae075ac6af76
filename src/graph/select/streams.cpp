#include "graph/select/streams.h"

#include <algorithm>

#include "sym/estimate.h"
#include "target/tuning/selection.h"

namespace anyshape::graph {
namespace {

constexpr int64_t streams = 2;

sym::Expr k_index(const tensor::Op& op) { return tensor::reduction_axis(0, op.reduction[0]); }

}  // namespace

std::optional<tensor::Value> pack_in_streams(tensor::Function& function, tensor::Op op,
                                             const Contraction& contraction, int64_t width) {
  const int64_t depth = op.reduction.size() == 1 ? op.reduction[0].constant().value_or(0) : 0;
  if (depth % streams != 0 || depth * width < streams * tuning::least_stream_elements ||
      sym::estimate(op.shape[contraction.column_axis] * depth) < tuning::least_streamed_weights) {
    return std::nullopt;
  }
  const std::string first = tensor::reduction_axis_name(0);
  const tensor::Shape reduction{streams, depth / streams};
  const tensor::Shape at = tensor::reduction_axes(reduction);
  const tensor::Scalar panels =
      add_panels(function, op, contraction, width, reduction,
                 tensor::substitute(contraction.columns, {{first, at[1] * streams + at[0]}}));
  op.body = contraction.rows * tensor::substitute(panels, {{first, sym::mod(k_index(op), streams)},
                                                           {tensor::reduction_axis_name(1),
                                                            sym::floor_div(k_index(op), streams)}});
  op.vector_axis = contraction.column_axis;
  return function.add(std::move(op));
}

int64_t streams_of(const tensor::Op& op) {
  if (op.reduction.size() != 1 || op.reduction[0].range().min <= streams ||
      !is_product_of_loads(op)) {
    return 1;
  }
  const tensor::Shape& indices = op.body->operands[1]->indices;
  return std::ranges::count(indices, sym::mod(k_index(op), streams)) > 0 ? streams : 1;
}

}  // namespace anyshape::graph
