#include "onnx/operators/nn/window.h"

namespace anyshape::onnx {
namespace {

struct Pooling {
  Tensor x;
  Shape kernel;
  Window window;
  Shape shape;

  Pooling(Node& node, Tensor input) : x(std::move(input)) {
    for (const int64_t extent : node.integers("kernel_shape")) kernel.emplace_back(extent);
    if (kernel.empty()) invalid("its attribute 'kernel_shape' is missing");
    window = sliding_window(
        node, x, kernel,
        node.flag("ceil_mode") ? WindowFit::rounds_up : WindowFit::first_may_overhang);
    shape = join(part(x.shape, 0, 2), output_extents(window));
  }

  Scalar load(const Indices& i, const Indices& taps, Reducer reducer) const {
    return load_window(x, window, part(i, 0, 2), part(i, 2), taps, identity(reducer, x.type));
  }

  /// `function` must leave the reducer's identity as it is.
  Tensor reduce(Node& node, Reducer reducer, const Unary& function = std::identity()) const {
    if (!is_better_by_axes()) {
      return node.builder.reduce(shape, reducer, kernel, [&](const Indices& i, const Indices& r) {
        return function(load(i, r, reducer));
      });
    }
    Tensor pooled = x;
    for (int axis = 0; axis < std::ssize(window); ++axis) {
      Window one(window.size(), {.kernel = 1});
      one[axis] = window[axis];
      const auto element = [&](const Indices& i, const Indices& r) {
        const Scalar value =
            load_window(pooled, one, part(i, 0, 2), part(i, 2),
                        with(Indices(window.size()), axis, r[0]), identity(reducer, x.type));
        return axis == 0 ? function(value) : value;
      };
      pooled = node.builder.reduce(with(pooled.shape, axis + 2, shape[axis + 2]), reducer,
                                   {kernel[axis]}, element);
    }
    return pooled;
  }

  /// Whether windows overlap so much that pooling one axis after another halves the work.
  bool is_better_by_axes() const {
    double whole = 1;
    double by_axes = 0;
    for (const WindowAxis& axis : window) {
      if (axis.output == 1) return false;
      const auto taps = static_cast<double>(axis.kernel.offset());
      whole *= taps;
      by_axes = by_axes * static_cast<double>(axis.stride) + taps;
    }
    return 2 * by_axes <= whole;
  }
};

/// The flat position in the input of each window's first maximum.
Tensor maximum_positions(Node& node, const Pooling& pool, const Tensor& maxima) {
  return node.builder.reduce(
      pool.shape, Reducer::min, pool.kernel, [&](const Indices& i, const Indices& r) {
        Indices cell = part(i, 0, 2);
        Scalar is_hit = equal(pool.load(i, r, Reducer::max), maxima.at(i));
        for (size_t k = 0; k < r.size(); ++k) {
          cell.push_back(pool.window[k].cell(i[k + 2], r[k]));
          is_hit = both(is_hit, both(tensor::holds(cell.back()),
                                     tensor::holds(pool.window[k].input - 1 - cell.back())));
        }
        const Expr position = tensor::linear_index(cell, tensor::row_major_strides(pool.x.shape));
        return select(is_hit, tensor::index_value(position), identity(Reducer::min, DType::i64));
      });
}

/// A row-major `position` among images of `extents`, as it is if each image is column-major.
Scalar column_major(Scalar position, const Shape& extents) {
  Scalar within = tensor::index_value(0);
  for (size_t axis = extents.size(); axis-- > 0;) {
    const Scalar extent = tensor::index_value(extents[axis]);
    within = within * extent + tensor::apply(ScalarOp::rem, {position, extent});
    position = position / extent;
  }
  return position * tensor::index_value(sym::product(extents)) + within;
}

void max_pool(Node& node) {
  const Pooling pool(node, node.input(0));
  const Tensor maxima = pool.reduce(node, Reducer::max);
  node.produce(maxima);
  const bool is_column_major = node.flag("storage_order");
  if (node.output_count() < 2) return;
  const Tensor positions = maximum_positions(node, pool, maxima);
  const auto reorder = [&](const Scalar& position) {
    return column_major(position, part(pool.x.shape, 2));
  };
  node.produce(is_column_major ? map(node, positions, reorder) : positions);
}

/// How many taps of the window at `index` count towards its average.
Expr counted_taps(const WindowAxis& axis, const Expr& index, bool counts_padding) {
  const Expr start = axis.cell(index, 0);
  const bool cuts_front = !counts_padding && !(axis.before == 0);
  const bool cuts_back = axis.overhangs || (!counts_padding && !(axis.after == 0));
  const Expr limit = counts_padding ? axis.input + axis.after : axis.input;
  const Expr first = cuts_front ? sym::max(sym::ceil_div(-start, axis.dilation), 0) : 0;
  const Expr end =
      cuts_back ? sym::min(sym::ceil_div(limit - start, axis.dilation), axis.kernel) : axis.kernel;
  return end - first;
}

void average_pool(Node& node) {
  const Pooling pool(node, node.float_input(0));
  const bool counts_padding = node.flag("count_include_pad");
  const Tensor sum = pool.reduce(node, Reducer::sum);
  node.produce(node.builder.compute(pool.shape, [&](const Indices& i) {
    Scalar count = tensor::constant(sum.type, 1);
    for (size_t k = 0; k < pool.window.size(); ++k) {
      count = count * size_as(sum.type, counted_taps(pool.window[k], i[k + 2], counts_padding));
    }
    return sum.at(i) / count;
  }));
}

Scalar raise(const Scalar& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 0.5) return unary(ScalarOp::sqrt, x);
  return tensor::apply(ScalarOp::pow, {x, number(x, exponent)});
}

double norm_order(Node& node) {
  const int64_t order = node.integer("p", 2);
  if (order < 1) invalid("its p is {}", order);
  return static_cast<double>(order);
}

void lp_pool(Node& node) {
  const Pooling pool(node, node.float_input(0));
  const double order = norm_order(node);
  const Tensor sum = pool.reduce(
      node, Reducer::sum, [&](const Scalar& x) { return raise(unary(ScalarOp::abs, x), order); });
  node.produce(map(node, sum, [&](const Scalar& x) { return raise(x, 1 / order); }));
}

Tensor reduce_globally(Node& node, const Tensor& x, Reducer reducer,
                       const Unary& function = std::identity()) {
  require_least_rank(x, 2, "its input");
  return reduce_axes(node, x.shape, axis_range(2, x.rank()), true, reducer,
                     [&](const Indices& i) { return function(x.at(i)); });
}

void global_average_pool(Node& node) {
  const Tensor x = node.float_input(0);
  node.produce(map(node, reduce_globally(node, x, Reducer::sum), [&](const Scalar& sum) {
    return sum / count_along(x.shape, axis_range(2, x.rank()), x.type);
  }));
}

void global_max_pool(Node& node) {
  node.produce(reduce_globally(node, node.float_input(0), Reducer::max));
}

void global_lp_pool(Node& node) {
  const double order = norm_order(node);
  const Tensor sum = reduce_globally(node, node.float_input(0), Reducer::sum, [&](const Scalar& x) {
    return raise(unary(ScalarOp::abs, x), order);
  });
  node.produce(map(node, sum, [&](const Scalar& x) { return raise(x, 1 / order); }));
}

}  // namespace

Operators pool_operators() {
  return {
      {"AveragePool", average_pool},
      {"GlobalAveragePool", global_average_pool},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_max_pool},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
  };
}

}  // namespace anyshape::onnx
