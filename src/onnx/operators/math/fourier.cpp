// A short transform is a product with a matrix, and a longer one of constant length a few of those.
// An open length takes radix-2 steps in a loop. What fits neither becomes a convolution.

#include "onnx/operators/math/fourier.h"

#include <numbers>

#include "onnx/control/control_flow.h"

namespace anyshape::onnx {
namespace {

/// Up to this length a transform is one product with a matrix, which takes 16 bytes × length².
constexpr int64_t longest_matrix = 512;

/// Radix-2 steps end where their rows would no longer fill vectors, and a matrix does the rest.
constexpr int last_radix_bits = 4;
constexpr int64_t last_radix = int64_t{1} << last_radix_bits;

/// The 2 × 2 real matrix of a complex product: what component `from` (0 real, 1 imaginary) of a
/// number contributes to component `to` of its product with `factor`.
Scalar share(const Phasor& factor, const Expr& from, const Expr& to) {
  return select(tensor::holds(equality(from, to)), factor.cosine,
                factor.sine * size_as(factor.sine->type, to - from));
}

/// The largest factor that a matrix can take, if it is worth splitting `length`; otherwise 1.
int64_t first_radix(const Expr& length) {
  int64_t radix = 1;
  if (length.constant().value_or(0) <= longest_matrix) return radix;
  for (int64_t factor = 2; factor <= longest_matrix && factor * factor <= length.offset();
       ++factor) {
    if (length.offset() % factor == 0) radix = factor;
  }
  return radix;
}

/// One Cooley–Tukey step: transforms of length `radix`, twiddle factors, and transforms of the
/// remaining length.
Tensor transform_in_factors(Node& node, const Tensor& x, int64_t radix, int direction) {
  const int axis = x.rank() - 2;
  const Expr& length = x.shape[axis];
  const Shape batch = part(x.shape, 0, axis);
  const Expr rest = sym::floor_div(length, radix);
  const auto exchange = [&](const Indices& i) {
    return with(with(i, axis, i[axis + 1]), axis + 1, i[axis]);
  };
  const auto transposed = [&](const Tensor& y) {
    return node.builder.view(y, exchange(y.shape), exchange);
  };
  const Tensor grid = node.builder.reshape(x, join(batch, {radix, rest, x.shape.back()}));
  const Tensor first = transposed(fourier_transform(node, transposed(grid), radix, direction));
  const Tensor twiddles = node.builder.compute({radix, rest, 2, 2}, [&](const Indices& i) {
    return share(phasor(x.type, direction * i[0] * i[1], length), i[2], i[3]);
  });
  const Tensor rotated = node.builder.compute(first.shape, [&](const Indices& i) {
    const auto term = [&](int from) {
      return first.at(with(i, axis + 2, from)) *
             twiddles.at({i[axis], i[axis + 1], from, i.back()});
    };
    return term(0) + term(1);
  });
  return node.builder.reshape(transposed(fourier_transform(node, rotated, rest, direction)),
                              join(batch, {length, 2}));
}

Tensor transform_by_matrix(Node& node, const Tensor& x, const Expr& bins, int direction) {
  const int axis = x.rank() - 2;
  const Shape batch = part(x.shape, 0, axis);
  const Shape reduction = part(x.shape, axis);
  const Tensor matrix = node.builder.compute(join(reduction, {2 * bins}), [&](const Indices& i) {
    const Expr bin = sym::floor_div(i[2], 2);
    return share(phasor(x.type, direction * i[0] * bin, x.shape[axis]), i[1], sym::mod(i[2], 2));
  });
  const Tensor sums = node.builder.reduce(
      join(batch, {2 * bins}), Reducer::sum, reduction, [&](const Indices& i, const Indices& r) {
        return x.at(join(part(i, 0, axis), r)) * matrix.at(join(r, {i.back()}));
      });
  return node.builder.reshape(sums, join(batch, {bins, 2}));
}

// From here on, rows of complex numbers have the shape [batch…, part, length], so that vectors run
// along one part.

/// Gives a part of the complex number at some indices, which lack the part's axis.
using Complex = std::function<Scalar(const Expr& part)>;

Complex element_of(const Tensor& rows, const Indices& batch, const Indices& inner) {
  return [=](const Expr& which) { return rows.at(join(join(batch, {which}), inner)); };
}

Complex operator*(const Complex& a, const Complex& b) {
  return [=](const Expr& which) {
    const Scalar crossed = a(1 - which) * b(1);
    return a(which) * b(0) + crossed * size_as(crossed->type, 2 * which - 1);
  };
}

Complex conjugate(const Complex& a) {
  return [=](const Expr& which) {
    const Scalar value = a(which);
    return value * size_as(value->type, 1 - 2 * which);
  };
}

/// A row of `length` numbers on the unit circle, at `half_turns` of their index: from −1 to 1.
Tensor unit_row(Node& node, const Expr& length,
                const std::function<Scalar(const Expr&)>& half_turns) {
  return node.builder.compute({2, length}, [&](const Indices& i) {
    const Scalar turns = half_turns(i[1]);
    // Both are sines of at most a quarter turn, so that they are exact on the axes.
    const Scalar magnitude = unary(ScalarOp::abs, turns);
    const Scalar folded = minimum(magnitude, number(turns, 1) - magnitude);
    const Scalar of_sine =
        select(less(turns, number(turns, 0)), unary(ScalarOp::neg, folded), folded);
    const Scalar angle = tensor::choose(i[0], {number(turns, 0.5) - magnitude, of_sine});
    return unary(ScalarOp::sin, angle * number(turns, std::numbers::pi));
  });
}

struct PowerOfTwo {
  Expr value;
  Expr exponent;
};

/// The least that is at least `length` and `last_radix`.
PowerOfTwo power_above(Node& node, const Expr& length) {
  constexpr int most_exponent = 31;
  PowerOfTwo power{last_radix, last_radix_bits};
  for (int bit = last_radix_bits; bit < most_exponent; ++bit) {
    const Expr is_beyond = sym::min(sym::max(length - (int64_t{1} << bit), 0), 1);
    power = {power.value + is_beyond * (int64_t{1} << bit), power.exponent + is_beyond};
  }
  if (length.is_constant()) return power;
  return {node.builder.define(power.value, {last_radix, int64_t{1} << most_exponent}),
          node.builder.define(power.exponent, {last_radix_bits, most_exponent})};
}

/// Swaps the axes of the parts and of the length.
Tensor with_last_axes_swapped(Node& node, const Tensor& x) {
  const int last = x.rank() - 1;
  const auto exchange = [&](const Indices& i) {
    return with(with(i, last, i[last - 1]), last - 1, i[last]);
  };
  return node.builder.view(x, exchange(x.shape), exchange);
}

/// From the transforms of `last_radix` interleaved subsequences, as [batch…, part, length, radix],
/// that of the whole of `shape`.
Tensor join_subsequences(Node& node, const Tensor& done, const Shape& shape, int direction) {
  Builder& builder = node.builder;
  const int axis = done.rank() - 3;
  const Expr length = sym::floor_div(shape.back(), last_radix);
  const Tensor twiddles = unit_row(node, length * last_radix, [&](const Expr& position) {
    const Expr step = sym::floor_div(position, last_radix) * sym::mod(position, last_radix);
    const Expr centred = sym::select(shape.back() - 2 * step, step, step - shape.back());
    return size_as(done.type, 2 * direction * centred) / size_as(done.type, shape.back());
  });
  const Shape outer = part(shape, 0, axis + 1);
  const Tensor rotated = builder.compute(join(outer, {length, last_radix}), [&](const Indices& i) {
    return (element_of(done, part(i, 0, axis), part(i, axis + 1)) *
            element_of(twiddles, {}, {i[axis + 1] * last_radix + i.back()}))(i[axis]);
  });
  const Tensor matrix = builder.compute({2, last_radix, 2 * last_radix}, [&](const Indices& i) {
    const Phasor factor =
        phasor(done.type, direction * i[1] * sym::mod(i[2], last_radix), last_radix);
    return share(factor, i[0], sym::floor_div(i[2], last_radix));
  });
  const Tensor sums =
      builder.reduce(join(part(shape, 0, axis), {2 * last_radix, length}), Reducer::sum,
                     {2, last_radix}, [&](const Indices& i, const Indices& r) {
                       return rotated.at(join(part(i, 0, axis), {r[0], i.back(), r[1]})) *
                              matrix.at(join(r, {i[axis]}));
                     });
  const Tensor rows = builder.reshape(sums, join(outer, {length * last_radix}));
  return builder.compute(shape, [&](const Indices& i) { return rows.at(i); });
}

/// Transforms rows whose length is `power`. In Stockham's form of the algorithm, each step makes
/// the transforms of interleaved subsequences twice as long and half as many, in natural order.
Tensor transform_rows(Node& node, const Tensor& rows, const PowerOfTwo& power, int direction) {
  Builder& builder = node.builder;
  if (power.value.is_constant()) {
    return with_last_axes_swapped(
        node, fourier_transform(node, with_last_axes_swapped(node, rows), power.value, direction));
  }
  const int axis = rows.rank() - 2;
  const Shape outer = part(rows.shape, 0, axis + 1);
  const Tensor twiddles = unit_row(node, sym::ceil_div(power.value, 2), [&](const Expr& k) {
    return size_as(rows.type, 2 * direction * k) / size_as(rows.type, power.value);
  });
  const auto step = [&](const Expr&, const Tensors& carried) -> Iteration {
    const Tensor& done = carried[0];
    const Expr& length = done.shape[axis + 1];
    const Expr half = sym::floor_div(done.shape[axis + 2], 2);
    const Tensor next = builder.compute(join(outer, {2, length, half}), [&](const Indices& i) {
      const Indices batch = part(i, 0, axis);
      const Expr& k = i[axis + 2];
      const Complex odd =
          element_of(done, batch, {k, i.back() + half}) * element_of(twiddles, {}, {k * half});
      return element_of(done, batch, {k, i.back()})(i[axis]) +
             odd(i[axis]) * size_as(rows.type, 1 - 2 * i[axis + 1]);
    });
    return {{builder.reshape(next, join(outer, {2 * length, half}))}};
  };
  const Tensor last = repeat(builder, power.exponent - last_radix_bits,
                             {builder.reshape(rows, join(outer, {1, power.value}))}, step)
                          .at(0);
  return join_subsequences(node, last, rows.shape, direction);
}

/// Bluestein's algorithm. Since 2jk = j² + k² − (k − j)², a transform of any length is a
/// convolution with a chirp, which transforms of a power of two compute.
Tensor transform_by_chirp(Node& node, const Tensor& rows, int direction) {
  Builder& builder = node.builder;
  const int axis = rows.rank() - 2;
  const Expr& length = rows.shape.back();
  const PowerOfTwo power = power_above(node, 2 * length - 1);
  const Tensor chirp = unit_row(node, length, [&](const Expr& k) {
    const Scalar wide = tensor::index_value(k);
    const Scalar place = tensor::apply(ScalarOp::rem, {wide * wide + tensor::index_value(length),
                                                       tensor::index_value(2 * length)});
    return tensor::cast(rows.type, place - tensor::index_value(length)) /
           size_as(rows.type, direction * length);
  });
  const auto padded = [&](const Shape& shape, const std::function<Scalar(const Indices&)>& element,
                          const std::function<Expr(const Expr&)>& index) {
    return builder.compute(
        with(shape, static_cast<int>(shape.size()) - 1, power.value), [&](Indices i) {
          const Expr k = index(i.back());
          i.back() = sym::min(k, length - 1);
          return select(tensor::holds(length - 1 - k), element(i), tensor::constant(rows.type, 0));
        });
  };
  const auto times = [&](const Tensor& a, const Tensor& row) {
    return [=](const Indices& i) {
      return (element_of(a, part(i, 0, axis), {i.back()}) *
              element_of(row, {}, {i.back()}))(i[axis]);
    };
  };
  const Tensor signal = padded(rows.shape, times(rows, chirp), std::identity());
  // The filter also has the division by its length, which the inverse transform lacks.
  const Tensor filter = padded(
      chirp.shape,
      [&](const Indices& i) {
        return conjugate(element_of(chirp, {}, {i[1]}))(i[0]) / size_as(rows.type, power.value);
      },
      [&](const Expr& k) { return sym::min(k, power.value - k); });
  const Tensor spectrum = builder.compute(
      signal.shape,
      times(transform_rows(node, signal, power, -1), transform_rows(node, filter, power, -1)));
  return builder.compute(rows.shape, times(transform_rows(node, spectrum, power, 1), chirp));
}

Tensor transform_any_length(Node& node, const Tensor& x, int direction) {
  const int axis = x.rank() - 2;
  const Expr& length = x.shape[axis];
  const Shape batch = part(x.shape, 0, axis);
  const auto rows_of = [&](const Expr& padded) {
    return node.builder.compute(join(batch, {2, padded}), [&](const Indices& i) {
      return tensor::guarded_load(x.value, join(part(i, 0, axis), {i.back(), i[axis]}),
                                  {x.shape.back() - 1 - i[axis]}, tensor::constant(x.type, 0));
    });
  };
  const auto interleaved = [&](const Tensor& rows) {
    return Tensors{node.builder.compute(join(batch, {length, 2}), [&](const Indices& i) {
      return rows.at(join(part(i, 0, axis), {i.back(), i[axis]}));
    })};
  };
  const auto by_chirp = [&] {
    return interleaved(transform_by_chirp(node, rows_of(length), direction));
  };
  if (length.is_constant()) return by_chirp()[0];
  const PowerOfTwo power = power_above(node, length);
  const auto directly = [&] {
    return interleaved(transform_rows(node, rows_of(power.value), power, direction));
  };
  return branch(node.builder, length - power.value, directly, by_chirp)[0];
}

}  // namespace

Phasor phasor(DType type, const Expr& step, const Expr& period) {
  const Expr place = sym::mod(step, period);
  const Expr quarters = sym::floor_div(8 * place + period, 2 * period);
  const Scalar angle = size_as(type, 4 * place - quarters * period) / size_as(type, period) *
                       tensor::constant(type, std::numbers::pi / 2);
  const Scalar cosine = unary(ScalarOp::cos, angle);
  const Scalar sine = unary(ScalarOp::sin, angle);
  const auto rotated = [&](const Expr& by) {
    const Scalar value = select(tensor::holds(-sym::mod(by, 2)), cosine, sine);
    return select(tensor::holds(1 - sym::mod(by + 1, 4)), value, number(value, 0) - value);
  };
  return {rotated(quarters), rotated(quarters - 1)};
}

Tensor fourier_transform(Node& node, const Tensor& x, const Expr& bins, int direction) {
  const int axis = x.rank() - 2;
  const Expr& length = x.shape[axis];
  if (length.range().max <= longest_matrix) return transform_by_matrix(node, x, bins, direction);
  const int64_t radix = first_radix(length);
  const Tensor all = radix > 1 ? transform_in_factors(node, x, radix, direction)
                               : transform_any_length(node, x, direction);
  return narrow(node, all, axis, 0, bins);
}

}  // namespace anyshape::onnx
