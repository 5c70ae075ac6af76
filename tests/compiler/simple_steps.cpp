#include <algorithm>
#include <utility>

#include "function_maker.h"

namespace anyshape::testing {

using sym::Expr;
using tensor::apply;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;
using Indices = FunctionMaker::Indices;

namespace {

Indices with(Indices values, int axis, const Expr& value) {
  values[axis] = value;
  return values;
}

Scalar as_float(const Expr& value) { return tensor::cast(DType::f32, tensor::index_value(value)); }

Value unary(FunctionMaker& maker, Value x) {
  return maker.map(maker.shape(x), [&](const Indices& i) {
    const Scalar a = maker.at(x, i);
    return maker.random.pick(
        {apply(ScalarOp::tanh, {a}), apply(ScalarOp::max, {a, number(0)}),
         a * number(-0.5) + number(0.25),
         tensor::cast(DType::f32, apply(ScalarOp::abs, {tensor::cast(DType::f64, a)}))});
  });
}

Value binary(FunctionMaker& maker, Value x) {
  Shape shape = maker.shape(x);
  Indices indices = tensor::output_axes(shape);
  if (maker.random.one_in(2)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (maker.random.one_in(2)) continue;
      shape[axis] = 1;
      indices[axis] = 0;
    }
  }
  const Scalar b = maker.at(maker.operand(shape), indices);
  return maker.map(maker.shape(x), [&](const Indices& i) {
    const Scalar a = maker.at(x, i);
    return maker.random.pick({a + b, b - a, a * b, apply(ScalarOp::min, {a, b})});
  });
}

// Whether either side broadcasts is known only in the run.
Value add_with_open_broadcast(FunctionMaker& maker, Value x, int axis) {
  const Expr own = maker.shape(x)[axis];
  const Expr other = maker.new_symbol();
  const Value y = maker.input({other});
  const auto equal = [](const Expr& a, const Expr& b) { return sym::min(a - b, b - a); };
  maker.require(sym::max(equal(own, other), sym::max(equal(own, 1), equal(other, 1))));
  const Expr both = sym::broadcast(own, other);
  return maker.map(with(maker.shape(x), axis, both), [&](const Indices& i) {
    const auto index = [&](const Expr& extent) {
      return extent == both ? i[axis] : i[axis] * sym::select(extent - 2, 1, 0);
    };
    return maker.at(x, with(i, axis, index(own))) + maker.at(y, {index(other)});
  });
}

Value permute(FunctionMaker& maker, Value x, int /*axis*/) {
  return maker.transpose(x, maker.random.permutation(maker.rank(x)));
}

Value slice(FunctionMaker& maker, Value x, int axis) {
  const Expr extent = maker.shape(x)[axis];
  const int step = maker.random.pick({1, 1, 2, 3});
  const int start = maker.random.below(3);
  Expr length = sym::ceil_div(sym::max(extent - start, 0), step);
  if (length == 0 && !maker.random.one_in(5)) return x;
  if (maker.random.one_in(3)) length = sym::min(length, maker.random.between(1, 4));
  const Shape shape = with(maker.shape(x), axis, length);
  Indices i = tensor::output_axes(shape);
  i[axis] = i[axis] * step + start;
  if (maker.random.one_in(4)) i[axis] = extent - 1 - i[axis];
  return maker.function.add(tensor::view_op(maker.function, x, shape, i));
}

Value expand(FunctionMaker& maker, Value x) {
  Shape shape = maker.shape(x);
  const int axis = maker.random.below(shape.size() + 1);
  const bool is_symbolic = !maker.symbols.empty() && maker.random.one_in(3);
  shape.insert(shape.begin() + axis,
               is_symbolic ? maker.random.pick(maker.symbols) : Expr(maker.random.between(1, 5)));
  Indices i = tensor::output_axes(shape);
  i.erase(i.begin() + axis);
  return maker.function.add(tensor::view_op(maker.function, x, shape, i));
}

Value reshape(FunctionMaker& maker, Value x, int axis) {
  Shape shape = maker.shape(x);
  if (maker.random.one_in(6)) return maker.reshape(x, maker.random.shuffled(shape));
  while (axis + 1 < std::ssize(shape) && !maker.random.one_in(3)) {
    shape[axis] *= shape[axis + 1];
    shape.erase(shape.begin() + axis + 1);
  }
  const int factor = maker.random.pick({1, 2, 2, 3, 4, 5});
  if (const auto rest = sym::exact_div(shape[axis], factor)) {
    shape[axis] = *rest;
    shape.insert(shape.begin() + axis + maker.random.below(2), factor);
  }
  return maker.reshape(x, shape);
}

Value concatenate(FunctionMaker& maker, Value x, int axis) {
  std::vector<Value> parts{x};
  for (int left = maker.random.between(1, 2); left > 0; --left) {
    const Expr extent = maker.random.one_in(2) ? maker.shape(x)[axis] : maker.random.below(4);
    const Value part = maker.operand(with(maker.shape(x), axis, extent));
    parts.push_back(maker.random.one_in(3) ? unary(maker, part) : part);
  }
  return maker.function.add(tensor::concat_op(maker.function, maker.random.shuffled(parts), axis));
}

Value pad(FunctionMaker& maker, Value x, int axis) {
  const Expr extent = maker.shape(x)[axis];
  const int before = maker.random.below(3);
  const int mode = maker.random.below(4);
  if (mode < 2 && extent == 0) return x;
  if (mode < 2) maker.require(extent - 1);
  const Shape shape = with(maker.shape(x), axis, extent + before + maker.random.below(4));
  return maker.map(shape, [&](const Indices& i) {
    const Expr inside = i[axis] - before;
    if (mode == 0) return maker.at(x, with(i, axis, sym::min(sym::max(inside, 0), extent - 1)));
    if (mode == 1) return maker.at(x, with(i, axis, sym::mod(inside, extent)));
    return tensor::guarded_load(x, with(i, axis, inside), {inside, extent - 1 - inside},
                                number(mode == 2 ? 0 : 1.5));
  });
}

Value upsample(FunctionMaker& maker, Value x, int axis) {
  const int factor = maker.random.between(2, 3);
  const Shape shape = with(maker.shape(x), axis, maker.shape(x)[axis] * factor);
  return maker.map(shape, [&](const Indices& i) {
    return maker.at(x, with(i, axis, sym::floor_div(i[axis], factor)));
  });
}

// Every index is good, and some count from the end.
Value gather(FunctionMaker& maker, Value x, int axis) {
  const Expr rows = maker.shape(x)[axis];
  if (rows == 0) return x;
  maker.require(rows - 1);
  const Expr count = maker.any_extent();
  const Value raw = maker.input({count}, DType::i32);
  const Value indices = maker.map({count}, [&](const Indices& i) {
    const Scalar wide = tensor::cast(DType::i64, maker.at(raw, i));
    return apply(ScalarOp::rem, {wide, tensor::index_value(2 * rows)}) - tensor::index_value(rows);
  });
  const int site = static_cast<int>(maker.function.index_sites.size());
  maker.function.index_sites.emplace_back("a gather");
  return maker.map(with(maker.shape(x), axis, count), [&](const Indices& i) {
    return tensor::indirect_load(x, DType::f32, with(i, axis, tensor::data_index(0)),
                                 {tensor::checked_index(maker.at(indices, {i[axis]}), rows, site)});
  });
}

/// Reduces `element` over `axes`, which stay with a length of 1.
Value statistic(FunctionMaker& maker, const Shape& whole, const std::vector<int>& axes,
                Reducer reducer, const std::function<Scalar(const Indices&)>& element) {
  Shape shape = whole;
  Shape reduction;
  for (const int axis : axes) reduction.push_back(std::exchange(shape[axis], 1));
  return maker.reduce(shape, reducer, reduction, [&](Indices i, const Indices& r) {
    for (size_t k = 0; k < axes.size(); ++k) i[axes[k]] = r[k];
    return element(i);
  });
}

Scalar broadcast_at(const FunctionMaker& maker, Value value, Indices i) {
  for (size_t axis = 0; axis < i.size(); ++axis) {
    if (maker.shape(value)[axis] == 1) i[axis] = 0;
  }
  return maker.at(value, i);
}

std::vector<int> some_axes(FunctionMaker& maker, Value x, int axis) {
  std::vector<int> axes;
  for (int other = 0; other < maker.rank(x); ++other) {
    if (other == axis || maker.random.one_in(4)) axes.push_back(other);
  }
  return axes;
}

Value reduce(FunctionMaker& maker, Value x, int axis) {
  const auto reducer = maker.random.pick({Reducer::sum, Reducer::sum, Reducer::min, Reducer::max});
  const Value result = statistic(maker, maker.shape(x), some_axes(maker, x, axis), reducer,
                                 [&](const Indices& i) { return maker.at(x, i); });
  Shape shape = maker.shape(result);
  const Value finite = maker.map(shape, [&](const Indices& i) {
    return apply(ScalarOp::min,
                 {apply(ScalarOp::max, {maker.at(result, i), number(-9)}), number(9)});
  });
  if (maker.random.one_in(2)) return finite;
  shape.erase(shape.begin() + axis);
  return maker.reshape(finite, shape);
}

// Each element takes in those up to some distance from it, or none.
Value running_reduction(FunctionMaker& maker, Value x, int axis) {
  const Shape shape = maker.shape(x);
  const auto reducer = maker.random.pick({Reducer::sum, Reducer::max});
  const Value result =
      maker.reduce(shape, reducer, {shape[axis]}, [&](const Indices& i, const Indices& r) {
        const Expr behind = i[maker.random.one_in(3) ? maker.random.below(i.size()) : axis] - r[0];
        return tensor::select(
            tensor::holds(behind * maker.random.pick({1, 1, 1, -1}) + maker.random.between(-2, 2)),
            maker.at(x, with(i, axis, r[0])), tensor::identity(reducer, DType::f32));
      });
  return maker.map(shape, [&](const Indices& i) {
    return apply(ScalarOp::max, {maker.at(result, i), number(-9)});
  });
}

// Reduces integers or bools, which come from an input of their own so that no rounding decides
// them.
Value add_integer_reduction(FunctionMaker& maker, Value x, int axis) {
  const Shape shape = maker.shape(x);
  const auto is_plain = [](const Expr& e) { return e.is_constant() || e.is_symbol(); };
  if (!std::all_of(shape.begin(), shape.end(), is_plain)) return x;
  const DType type = maker.random.pick({DType::boolean, DType::u8, DType::i16, DType::i64});
  const Value y = maker.input(shape, type);
  const auto reducer = type == DType::boolean
                           ? maker.random.pick({Reducer::min, Reducer::max})
                           : maker.random.pick({Reducer::sum, Reducer::product, Reducer::max});
  const Value result = statistic(maker, shape, some_axes(maker, x, axis), reducer,
                                 [&](const Indices& i) { return maker.at(y, i); });
  return maker.map(shape, [&](const Indices& i) {
    const Scalar low_byte = tensor::cast(DType::i8, broadcast_at(maker, result, i));
    return maker.at(x, i) + tensor::cast(DType::f32, low_byte) * number(0.0625);
  });
}

Value normalize(FunctionMaker& maker, Value x, int axis) {
  const Shape shape = maker.shape(x);
  const std::vector<int> axes = some_axes(maker, x, axis);
  Expr count = 1;
  for (const int reduced : axes) count *= shape[reduced];
  const Value sum =
      statistic(maker, shape, axes, Reducer::sum, [&](const Indices& i) { return maker.at(x, i); });
  const Value centred = maker.map(shape, [&](const Indices& i) {
    return maker.at(x, i) - broadcast_at(maker, sum, i) / as_float(count);
  });
  const Value squares = statistic(maker, shape, axes, Reducer::sum, [&](const Indices& i) {
    return maker.at(centred, i) * maker.at(centred, i);
  });
  const Value deviation = maker.map(maker.shape(squares), [&](const Indices& i) {
    return apply(ScalarOp::sqrt, {maker.at(squares, i) / as_float(sym::max(count, 1)) + number(1)});
  });
  return maker.map(shape, [&](const Indices& i) {
    return maker.at(centred, i) / broadcast_at(maker, deviation, i);
  });
}

}  // namespace

Value softmax_along(FunctionMaker& maker, Value x, int axis) {
  const Shape shape = maker.shape(x);
  const Value peak = statistic(maker, shape, {axis}, Reducer::max,
                               [&](const Indices& i) { return maker.at(x, i); });
  const Value powers = maker.map(shape, [&](const Indices& i) {
    return apply(ScalarOp::exp, {maker.at(x, i) - broadcast_at(maker, peak, i)});
  });
  const Value sum = statistic(maker, shape, {axis}, Reducer::sum,
                              [&](const Indices& i) { return maker.at(powers, i); });
  return maker.map(
      shape, [&](const Indices& i) { return maker.at(powers, i) / broadcast_at(maker, sum, i); });
}

Value elementwise_step(FunctionMaker& maker, Value x) {
  return maker.random.one_in(3) ? unary(maker, x) : binary(maker, x);
}

Value any_simple_step(FunctionMaker& maker, Value x) {
  if (maker.random.one_in(6)) return elementwise_step(maker, x);
  if (maker.rank(x) == 0 || maker.random.one_in(16)) return expand(maker, x);
  const auto along_axis = maker.random.pick({permute,
                                             permute,
                                             permute,
                                             slice,
                                             slice,
                                             reshape,
                                             reshape,
                                             reshape,
                                             concatenate,
                                             concatenate,
                                             pad,
                                             upsample,
                                             gather,
                                             reduce,
                                             reduce,
                                             normalize,
                                             softmax_along,
                                             add_with_open_broadcast,
                                             add_integer_reduction,
                                             running_reduction});
  return along_axis(maker, x, maker.random.below(maker.rank(x)));
}

}  // namespace anyshape::testing
