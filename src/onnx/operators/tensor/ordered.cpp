// Prefixes and sorts along an axis.

#include <numbers>

#include "onnx/control/control_flow.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/tensor/gather.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

struct Prefix {
  Reducer reducer = Reducer::sum;
  int64_t gap = 0;  ///< 1 leaves out the element itself.
  bool is_reversed = false;
};

/// A quadratic scan for short axes. It can be fused, and is folded during import if it is about
/// shapes.
Tensor short_prefixes(Node& node, const Tensor& x, int axis, const Prefix& prefix) {
  return node.builder.reduce(
      x.shape, prefix.reducer, {x.shape[axis]}, [&](const Indices& i, const Indices& r) {
        const Expr distance = prefix.is_reversed ? r[0] - i[axis] : i[axis] - r[0];
        return tensor::guarded_load(x.value, with(i, axis, r[0]), {distance - prefix.gap},
                                    identity(prefix.reducer, x.type));
      });
}

Tensor prefixes(Node& node, const Tensor& x, int axis, const Prefix& prefix) {
  constexpr int64_t short_length = 8;
  const Expr& length = x.shape[axis];
  if (length.range().max <= short_length) return short_prefixes(node, x, axis, prefix);
  Tensor scanned =
      node.builder.scan(prefix.is_reversed ? flip(node, x, axis) : x, axis, prefix.reducer);
  if (!prefix.is_reversed && prefix.gap == 0) return scanned;
  return node.builder.compute(x.shape, [&](const Indices& i) {
    const Expr position = (prefix.is_reversed ? length - 1 - i[axis] : i[axis]) - prefix.gap;
    return tensor::guarded_load(scanned.value, with(i, axis, position), {position},
                                identity(prefix.reducer, x.type));
  });
}

template <Reducer reducer>
void cumulative(Node& node) {
  const Tensor x = node.input(0);
  if (x.type == DType::boolean) invalid("it is not defined on bool");
  require_least_rank(x, 1, "its input");
  const Prefix prefix{reducer, node.flag("exclusive") ? 1 : 0, node.flag("reverse")};
  const auto along = [&](const std::vector<int>& axes) {
    return Tensors{prefixes(node, x, axes[0], prefix)};
  };
  node.produce(choose_axes(node.builder, {node.size_input(1, "its axis")}, x.rank(), along).at(0));
}

Scalar log_add_exp(const Scalar& a, const Scalar& b) {
  const Scalar ratio = unary(ScalarOp::exp, unary(ScalarOp::neg, unary(ScalarOp::abs, a - b)));
  // Equal infinities have no difference.
  return maximum(a, b) + select(equal(a, b), number(a, std::numbers::ln2), log_one_plus(ratio));
}

/// Each iteration doubles the length of the runs that have been summed.
void log_cumulative_sum_exp(Node& node) {
  const Tensor x = node.float_input(0);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  Expr doublings;
  for (int64_t run = 1; run < std::min(x.shape[axis].range().max, int64_t{1} << 40); run *= 2) {
    doublings += sym::select(x.shape[axis] - run - 1, 1, 0);
  }
  const auto step = [&](const Expr& iteration, const Tensors& carried) -> Iteration {
    const Scalar run = tensor::apply(ScalarOp::shift_left,
                                     {tensor::index_value(1), tensor::index_value(iteration)});
    return {{node.builder.compute(x.shape, [&](const Indices& i) {
      const Scalar before = tensor::index_value(i[axis]) - run;
      const Scalar own = carried[0].at(i);
      const Scalar other =
          gathered(node, carried[0], i, {axis}, {maximum(before, number(before, 0))});
      return select(less(before, number(before, 0)), own, log_add_exp(other, own));
    })}};
  };
  node.produce(sym::product(x.shape) == 0 ? x : repeat(node.builder, doublings, {x}, step).at(0));
}

void top_k(Node& node) {
  const Tensor x = node.input(0);
  const int axis = normalize_axis(node.integer("axis", -1), x.rank());
  const Expr wanted = node.opset < 10 ? Expr(node.integer("k")) : node.size_input(1, "its k");
  const bool largest = node.flag("largest", true);
  node.ignore("sorted");
  const Reason reason{"it would take {} of {} elements", {wanted, x.shape[axis]}};
  const Expr k = node.builder.require_extent(wanted, reason);
  node.facts.require(x.shape[axis] - k, reason);
  const Tensor positions = sorted_positions(node, x, axis, largest, k);
  node.produce(node.builder.compute(positions.shape, [&](const Indices& i) {
    return gathered(node, x, i, {axis}, {positions.at(i)});
  }));
  node.produce(positions);
}

}  // namespace

Operators ordered_operators() {
  return {{"CumProd", cumulative<Reducer::product>},
          {"CumSum", cumulative<Reducer::sum>},
          {"LogCumSumExp", log_cumulative_sum_exp},
          {"TopK", top_k}};
}

}  // namespace anyshape::onnx
