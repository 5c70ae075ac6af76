#include "function_maker.h"

#include <algorithm>

#include "support/oracle.h"
#include "sym/prove.h"

namespace anyshape::testing {

using sym::Expr;
using tensor::Scalar;
using tensor::Shape;
using tensor::Value;

Scalar number(double value) { return tensor::constant(DType::f32, value); }

Expr FunctionMaker::new_symbol(int64_t least) {
  return symbols.emplace_back(
      sym::symbol("n" + std::to_string(symbols.size()), {least, sym::Range::highest}));
}

Expr FunctionMaker::any_extent() {
  if (random.one_in(60)) return 0;
  if (!random.one_in(3)) return random.pick({1, 1, 2, 2, 3, 4, 5, 6, 8, 12, 17, 32});
  return !symbols.empty() && random.one_in(4) ? random.pick(symbols) : new_symbol(random.below(2));
}

void FunctionMaker::require(const Expr& condition) {
  if (sym::holds(condition) == sym::Answer::yes) return;
  function.checks.push_back({condition, "", "the sizes do not fit"});
}

Value FunctionMaker::input(Shape extents, DType type) {
  return function.add(
      tensor::input_op("x" + std::to_string(function.size()), type, std::move(extents)));
}

Value FunctionMaker::constant(const Shape& extents) {
  return function.add(
      tensor::constant_op(random_array(DType::f32, tensor::static_shape(extents).value(), random)));
}

Value FunctionMaker::operand(const Shape& extents) {
  for (const Value result : results) {
    if (shape(result) == extents && random.one_in(3)) return result;
  }
  if (tensor::static_shape(extents) && !random.one_in(3)) return constant(extents);
  const auto is_plain = [](const Expr& e) { return e.is_constant() || e.is_symbol(); };
  if (std::all_of(extents.begin(), extents.end(), is_plain)) return input(extents);
  return map(extents, [&](const Indices& i) {
    Expr mixed;
    for (const Expr& index : i) mixed += index * random.between(1, 6);
    return tensor::cast(DType::f32, tensor::index_value(sym::mod(mixed, 7) - 3)) * number(0.25);
  });
}

Value FunctionMaker::map(const Shape& extents, const std::function<Scalar(const Indices&)>& body) {
  return function.add(tensor::compute_op(extents, body(tensor::output_axes(extents))));
}

Value FunctionMaker::reduce(const Shape& extents, tensor::Reducer reducer, const Shape& reduction,
                            const std::function<Scalar(const Indices&, const Indices&)>& body) {
  return function.add(
      tensor::reduce_op(extents, reducer, reduction,
                        body(tensor::output_axes(extents), tensor::reduction_axes(reduction))));
}

Value FunctionMaker::transpose(Value value, const std::vector<int>& order) {
  Shape extents;
  Indices indices(order.size());
  for (const int axis : order) {
    extents.push_back(shape(value)[axis]);
    indices[axis] = tensor::output_axis(static_cast<int>(extents.size()) - 1, extents.back());
  }
  return function.add(tensor::view_op(function, value, extents, indices));
}

Value FunctionMaker::reshape(Value value, Shape extents) {
  return function.add(tensor::reshape_op(function, value, std::move(extents)));
}

namespace {

Value first_value(FunctionMaker& maker, Theme theme) {
  Random& random = maker.random;
  const auto often_symbolic = [&](std::initializer_list<int> numbers) {
    return random.one_in(2) ? maker.new_symbol(random.below(2)) : Expr(random.pick(numbers));
  };
  Shape shape;
  if (theme == Theme::images || theme == Theme::winograd) {
    const bool is_wide = theme == Theme::winograd;
    shape = {often_symbolic({1, 1, 2}), is_wide ? random.pick({8, 9, 16, 17, 21, 32, 35})
                                                : random.pick({1, 2, 3, 4, 6, 8, 12, 16, 19})};
    for (int left = is_wide ? 2 : random.pick({1, 2, 2, 2, 2, 3}); left > 0; --left) {
      shape.push_back(often_symbolic({1, 2, 3, 4, 5, 7, 8, 11, 12}));
    }
  } else if (theme == Theme::attention) {
    shape = {often_symbolic({1, 2}), often_symbolic({1, 2, 7, 20}),
             random.pick({2, 6, 12, 24, 48})};
  } else {
    for (int left = random.between(theme == Theme::movement ? 0 : 1, 4); left > 0; --left) {
      shape.push_back(maker.any_extent());
    }
  }
  return maker.input(shape);
}

Step main_step(Theme theme, Random& random) {
  switch (theme) {
    case Theme::products:
      return matmul_step;
    case Theme::images:
      return random.one_in(4) ? pooling_step : convolution_step;
    case Theme::winograd:
      return winograd_step;
    case Theme::attention:
      return attention_step;
    case Theme::movement:
      break;
  }
  return any_simple_step;
}

// Whether its constant extents alone would make an operand of that shape costly.
bool is_too_large(const Shape& shape) {
  int64_t elements = 1;
  for (const Expr& extent : shape) elements *= extent.constant().value_or(2);
  return elements > 20'000 || shape.size() > 5;
}

}  // namespace

tensor::Function random_function(Theme theme, Random& random) {
  FunctionMaker maker{random};
  Value x = first_value(maker, theme);
  const auto take = [&](Step step) {
    if (is_too_large(maker.shape(x))) return;
    maker.results.push_back(x);
    x = step(maker, random.one_in(10) ? random.pick(maker.results) : x);
  };
  const int rounds = theme == Theme::movement ? random.between(1, 4) : random.pick({1, 1, 2});
  for (int round = 0; round < rounds; ++round) {
    if (random.one_in(4)) take(any_simple_step);
    take(main_step(theme, random));
    if (random.one_in(2)) take(elementwise_step);
    if (random.one_in(2)) take(any_simple_step);
  }
  maker.function.outputs = {{"y0", x}};
  while (!maker.results.empty() && random.one_in(4)) {
    const std::string name = "y" + std::to_string(maker.function.outputs.size());
    maker.function.outputs.push_back({name, random.below(maker.function.size())});
  }
  return std::move(maker.function);
}

}  // namespace anyshape::testing
