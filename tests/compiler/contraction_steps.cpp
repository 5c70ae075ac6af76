#include <limits>
#include <numeric>

#include "function_maker.h"

namespace anyshape::testing {

using sym::Expr;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;
using Indices = FunctionMaker::Indices;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// An operand that is stored in any axis order.
Value permuted_operand(FunctionMaker& maker, const Shape& shape) {
  if (!maker.random.one_in(3)) return maker.operand(shape);
  const std::vector<int> order = maker.random.permutation(shape.size());
  Shape stored(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) stored[order[axis]] = shape[axis];
  return maker.transpose(maker.operand(stored), order);
}

/// a[…, m, k] × b[…, k, n], where b has as many of the batch axes as its rank allows, or 1 for
/// them.
Value multiply(FunctionMaker& maker, Value a, Value b) {
  Shape shape = maker.shape(a);
  const Shape right = maker.shape(b);
  const Expr depth = shape.back();
  shape.back() = right.back();
  return maker.reduce(shape, Reducer::sum, {depth}, [&](const Indices& i, const Indices& r) {
    Indices left = i;
    left.back() = r[0];
    Indices at_right(right.size());
    for (size_t axis = 0; axis + 2 < right.size(); ++axis) {
      if (right[axis] != 1) at_right[axis] = i[axis + i.size() - right.size()];
    }
    at_right[right.size() - 2] = r[0];
    at_right.back() = i.back();
    return maker.random.one_in(8) ? maker.at(b, at_right) * maker.at(a, left)
                                  : maker.at(a, left) * maker.at(b, at_right);
  });
}

struct WindowAxis {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;
  int after = 0;

  int span() const { return (taps - 1) * dilation + 1; }
};
using Window = std::vector<WindowAxis>;

Window random_window(FunctionMaker& maker, Value x) {
  Window window;
  for (int axis = 2; axis < maker.rank(x); ++axis) {
    WindowAxis next{maker.random.pick({1, 2, 3, 3, 3, 5}), maker.random.pick({1, 1, 1, 2, 3}),
                    maker.random.pick({1, 1, 1, 2})};
    next.before = maker.random.below(next.taps);
    next.after = maker.random.one_in(3) ? maker.random.below(next.taps) : next.before;
    window.push_back(!window.empty() && maker.random.one_in(2) ? window.back() : next);
  }
  return window;
}

/// The result's shape, with more padding wherever a static image would not hold the window.
Shape slide(FunctionMaker& maker, Value x, Window& window) {
  Shape shape = maker.shape(x);
  for (size_t k = 0; k < window.size(); ++k) {
    WindowAxis& axis = window[k];
    const auto slack = [&] { return shape[k + 2] + axis.before + axis.after - axis.span(); };
    while (slack().range().max < 0) ++axis.after;
    maker.require(slack());
    shape[k + 2] = sym::floor_div(slack(), axis.stride) + 1;
  }
  return shape;
}

Shape taps_of(const Window& window) {
  Shape taps;
  for (const WindowAxis& axis : window) taps.emplace_back(axis.taps);
  return taps;
}

Scalar load_window(const FunctionMaker& maker, Value x, const Window& window, Indices i,
                   const Indices& r, double fill) {
  std::vector<Expr> guards;
  for (size_t k = 0; k < window.size(); ++k) {
    Expr& cell = i[k + 2];
    cell = cell * window[k].stride + r[k] * window[k].dilation - window[k].before;
    if (window[k].before > 0) guards.push_back(cell);
    if (window[k].after > 0) guards.push_back(maker.shape(x)[k + 2] - 1 - cell);
  }
  return tensor::guarded_load(x, i, guards, number(fill));
}

// Random constants are multiples of 1/128, whose sums Winograd's algorithm leaves exact.
Value learned_weights(FunctionMaker& maker, const Shape& shape) {
  const Value coarse = maker.constant(shape);
  return maker.map(shape, [&](const Indices& i) { return maker.at(coarse, i) * number(0.9); });
}

Value convolve(FunctionMaker& maker, Value x, Window window, int64_t groups, int64_t outputs_each) {
  Shape shape = slide(maker, x, window);
  const Expr inputs_each = sym::floor_div(shape[1], groups);
  shape[1] = groups * outputs_each;
  Shape weights_shape = taps_of(window);
  weights_shape.insert(weights_shape.begin(), {shape[1], inputs_each});
  const Value weights = inputs_each.is_constant() && !maker.random.one_in(8)
                            ? learned_weights(maker, weights_shape)
                            : maker.operand(weights_shape);
  Shape reduction = taps_of(window);
  reduction.push_back(inputs_each);
  return maker.reduce(shape, Reducer::sum, reduction, [&](Indices i, const Indices& r) {
    Indices tap{i[1], r.back()};
    tap.insert(tap.end(), r.begin(), r.end() - 1);
    i[1] = (groups == 1 ? 0 : sym::floor_div(i[1], outputs_each)) * inputs_each + r.back();
    return load_window(maker, x, window, i, r, 0) * maker.at(weights, tap);
  });
}

// Each output cell gathers from every stride-th tap, as a transposed convolution is imported.
Value convolve_transposed(FunctionMaker& maker, Value x) {
  const Shape input = maker.shape(x);
  const int stride = maker.random.between(1, 3);
  const int taps = maker.random.between(stride, 4);
  Shape shape{input[0], maker.random.pick({1, 3, 16, 19})};
  Shape weights_shape{input[1], shape[1]};
  Shape reduction;
  for (size_t axis = 2; axis < input.size(); ++axis) {
    shape.push_back((input[axis] - 1) * stride + taps);
    weights_shape.emplace_back(taps);
    reduction.push_back(sym::ceil_div(taps, stride));
  }
  reduction.push_back(input[1]);
  const Value weights = maker.operand(weights_shape);
  return maker.reduce(shape, Reducer::sum, reduction, [&](const Indices& i, const Indices& r) {
    Indices cell{i[0], r.back()};
    Indices tap{r.back(), i[1]};
    Indices guards;
    Indices tap_guards;
    for (size_t axis = 2; axis < i.size(); ++axis) {
      tap.push_back(sym::mod(i[axis], stride) + r[axis - 2] * stride);
      cell.push_back(sym::floor_div(i[axis], stride) - r[axis - 2]);
      tap_guards.push_back(taps - 1 - tap.back());
      guards.insert(guards.end(), {cell.back(), input[axis] - 1 - cell.back(), tap_guards.back()});
    }
    return tensor::guarded_load(x, cell, guards, number(0)) *
           tensor::guarded_load(weights, tap, tap_guards, number(0));
  });
}

Value masked_scores(FunctionMaker& maker, Value scores) {
  const Shape shape = maker.shape(scores);
  const int kind = maker.random.pick({0, 1, 1, 2, 3});
  const Shape mask_shape{shape[0], kind == 2 ? shape[2] : 1, shape[3]};
  const Value mask = kind >= 2 ? maker.operand(mask_shape) : -1;
  return maker.map(shape, [&](const Indices& i) {
    const Scalar score = maker.at(scores, i) / number(7);
    if (kind == 1) {
      const auto past = maker.random.pick<Expr>({0, 2, sym::max(shape[3] - shape[2], 0)});
      const Scalar is_seen = tensor::holds(i[2] + past - i[3]);
      return maker.random.pick({tensor::select(is_seen, score, number(-infinity)),
                                score + tensor::select(is_seen, number(0), number(-infinity))});
    }
    return kind == 0 ? score : score + maker.at(mask, {i[0], kind == 2 ? i[2] : 0, i[3]});
  });
}

}  // namespace

Value matmul_step(FunctionMaker& maker, Value x) {
  Shape shape = maker.shape(x);
  if (shape.empty()) return x;
  if (shape.size() > 1 && maker.random.one_in(10)) {
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order[order.size() - 2]);
    return multiply(maker, x, maker.transpose(x, order));
  }
  Expr columns = maker.random.pick({1, 2, 3, 8, 10, 16, 17, 24, 33, 48, 70});
  if (maker.random.one_in(4)) maker.input({columns = maker.new_symbol()});
  Shape right{shape.back(), columns};
  for (auto axis = std::ssize(shape) - 2; axis-- > 0 && !maker.random.one_in(3);) {
    right.insert(right.begin(), maker.random.one_in(4) ? 1 : shape[axis]);
  }
  const Value other = permuted_operand(maker, right);
  if (maker.random.one_in(5)) {  // Two products of one operand.
    const Value first = multiply(maker, x, other);
    right.back() = maker.random.pick<Expr>({columns, 1, 9});
    const Value second = multiply(maker, x, permuted_operand(maker, right));
    const int last = maker.rank(x) - 1;
    return maker.function.add(
        tensor::concat_op(maker.function, {elementwise_step(maker, first), second}, last));
  }
  return multiply(maker, x, maker.random.one_in(4) ? elementwise_step(maker, other) : other);
}

Value convolution_step(FunctionMaker& maker, Value x) {
  if (maker.rank(x) < 3) return x;
  if (maker.random.one_in(10)) return convolve_transposed(maker, x);
  const int64_t channels = maker.shape(x)[1].constant().value_or(1);
  auto groups = maker.random.pick<int64_t>({1, 1, 1, 2, 3, channels});
  if (groups == 0 || channels % groups != 0) groups = 1;
  const int outputs_each = groups > 1 && groups == channels
                               ? maker.random.pick({1, 1, 1, 2})
                               : maker.random.pick({1, 2, 5, 8, 16, 19});
  return convolve(maker, x, random_window(maker, x), groups, outputs_each);
}

Value winograd_step(FunctionMaker& maker, Value x) {
  if (maker.rank(x) != 4) return x;
  Window window;
  for (int axis = 0; axis < 2; ++axis) {
    window.push_back({.taps = 3,
                      .before = maker.random.pick({0, 1, 1, 1, 2}),
                      .after = maker.random.pick({0, 1, 1, 1, 2})});
  }
  return convolve(maker, x, window, 1, maker.random.pick({1, 2, 7, 16, 19, 33}));
}

Value pooling_step(FunctionMaker& maker, Value x) {
  if (maker.rank(x) < 3) return x;
  Window window = random_window(maker, x);
  const bool takes_max = maker.random.one_in(2);
  const Shape shape = slide(maker, x, window);
  const Value pooled =
      maker.reduce(shape, takes_max ? Reducer::max : Reducer::sum, taps_of(window),
                   [&](const Indices& i, const Indices& r) {
                     return load_window(maker, x, window, i, r, takes_max ? -infinity : 0);
                   });
  return maker.map(shape, [&](const Indices& i) {
    return tensor::apply(ScalarOp::max, {maker.at(pooled, i), number(-9)});
  });
}

Value attention_step(FunctionMaker& maker, Value x) {
  const Shape shape = maker.shape(x);
  if (shape.size() != 3 || !shape[2].is_constant() || shape[2] == 0) return x;
  int heads = maker.random.pick({1, 2, 3});
  if (shape[2].offset() % heads != 0) heads = 1;
  const Expr width = shape[2].offset() / heads;
  const bool projects = maker.random.one_in(2);
  const auto split_heads = [&](Value tokens, const std::vector<int>& order) {
    if (projects) tokens = multiply(maker, tokens, maker.constant({shape[2], shape[2]}));
    return maker.transpose(maker.reshape(tokens, {shape[0], maker.shape(tokens)[1], heads, width}),
                           order);
  };
  Value context = x;
  if (maker.random.one_in(2)) {
    const Expr length = maker.any_extent();
    maker.input({length});
    context = maker.operand({shape[0], length, shape[2]});
    if (maker.random.one_in(2)) {
      context = maker.function.add(tensor::concat_op(maker.function, {context, x}, 1));
    }
  }
  const Value queries = split_heads(x, {0, 2, 1, 3});
  const Value scores = multiply(maker, queries, split_heads(context, {0, 2, 3, 1}));
  const Value weights = softmax_along(maker, masked_scores(maker, scores), 3);
  const Value mixed = multiply(maker, weights, split_heads(context, {0, 2, 1, 3}));
  return maker.reshape(maker.transpose(mixed, {0, 2, 1, 3}), shape);
}

}  // namespace anyshape::testing
