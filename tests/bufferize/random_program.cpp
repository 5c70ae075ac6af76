#include "bufferize/random_program.h"

#include "support/arrays.h"
#include "tensor/statements.h"

namespace anyshape::testing {
namespace {

using sym::Expr;
using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::Shape;
using tensor::Value;

constexpr DType type = DType::i32;
constexpr int width = 4;

Scalar number(int64_t value) { return tensor::integer_constant(type, value); }

/// Makes the program, or one of its regions.
class Maker {
 public:
  Maker(Random& random, int& symbol_count, int depth, Expr salt)
      : random_(random), symbol_count_(symbol_count), depth_(depth), salt_(std::move(salt)) {}

  Function make_program() {
    add_inputs(2);
    add_steps(random_.between(3, 8));
    return finish(random_.between(1, 3));
  }

 private:
  Value add(Op op) { return function_.add(std::move(op)); }
  Scalar at(Value value, Shape indices) const { return load(function_, value, std::move(indices)); }
  Expr new_symbol(sym::Range range = {0, sym::Range::highest}) {
    return sym::symbol("s" + std::to_string(symbol_count_++), range);
  }

  // Recent values are likelier, so that chains grow.
  Value any() { return random_.one_in(2) ? values_.back() : random_.pick(values_); }
  std::vector<Value> several(int count) {
    std::vector<Value> values(count);
    for (Value& value : values) value = any();
    return values;
  }

  void add_inputs(int count) {
    for (int i = 0; i < count; ++i) {
      values_.push_back(add(tensor::input_op("x" + std::to_string(values_.size()), type, shape_)));
    }
  }

  void add_steps(int count) {
    for (int i = 0; i < count; ++i) add_step();
  }

  Function finish(int outputs) {
    for (const Value value : several(outputs)) add_output(value);
    return std::move(function_);
  }

  void add_output(Value value) {
    function_.outputs.push_back({"y" + std::to_string(function_.outputs.size()), value});
  }

  Value mix() {
    const std::vector<Value> two = several(2);
    const Scalar salt = tensor::cast(type, tensor::index_value(salt_ + random_.below(9)));
    return add(
        tensor::compute_op(shape_, at(two[0], axes_) * number(3) + at(two[1], axes_) + salt));
  }

  Value columns(Value value, int count) {
    const Shape shape{rows_, count};
    const Shape axes = tensor::output_axes(shape);
    return add(view_op(function_, value, shape, {axes[0], axes[1] + random_.below(width - count)}));
  }

  Value last_row(Value value) {
    return add(view_op(function_, value, {1, width}, {rows_ - 1, axes_[1]}));
  }

  Value rearranged() {
    const Shape map = random_.pick<Shape>(
        {{rows_ - 1 - axes_[0], axes_[1]}, {axes_[0], width - 1 - axes_[1]}, {0, axes_[1]}});
    return add(view_op(function_, any(), shape_, map));
  }

  Value slice_of_concat() {
    const Value first = mix();
    values_.push_back(first);
    const Value joined = add(concat_op(function_, {first, any()}, 0));
    const Expr start = random_.pick<Expr>({0, 1, rows_});
    return add(view_op(function_, joined, shape_, {axes_[0] + start, axes_[1]}));
  }

  Value inserted() {
    const Value destination = any();
    const Value source = any();
    switch (random_.below(5)) {
      case 0:
        return add(insert_op(function_, destination, last_row(source), {0, 0}));
      case 1:
        return add(insert_op(function_, destination, source, {0, 0}));
      case 2: {
        const Value flat = add(reshape_op(function_, destination, {rows_ * width}));
        const Value part = add(tensor::constant_op(array_of<int32_t>(type, {2}, {7, 8})));
        return add(reshape_op(function_, add(insert_op(function_, flat, part, {1})), shape_));
      }
      case 3: {
        const Value blank = add(tensor::alloc_op(type, shape_));
        const Value half = add(insert_op(function_, blank, columns(destination, 2), {0, 0}));
        return add(insert_op(function_, half, columns(source, 2), {0, 2}));
      }
      default:
        return add(insert_op(function_, destination, columns(source, 2), {0, random_.below(3)}));
    }
  }

  Value scattered() {
    const Shape shape{rows_, 2};
    const Shape axes = tensor::output_axes(shape);
    const Expr position = sym::mod(axes[0] + random_.below(width) * axes[1], width);
    const Value positions = add(tensor::compute_op(shape, tensor::index_value(position)));
    const Value destination = any();
    const Value updates = columns(any(), 2);
    return add(scatter_op(function_, destination, positions, updates, 1,
                          random_.pick({tensor::Reducer::none, tensor::Reducer::sum})));
  }

  Expr condition() {
    if (random_.one_in(2)) return sym::mod(rows_ + salt_, 2) - 1;
    const Scalar bit = apply(tensor::ScalarOp::bit_and, {at(any(), {0, 1}), number(1)});
    const Expr flag = new_symbol({0, 1});
    add(tensor::read_dim_op(add(tensor::compute_op({1}, tensor::cast(DType::i64, bit))), {flag}));
    return flag - 1;
  }

  void add_results(Value statement, int count) {
    for (int i = 0; i < count; ++i) {
      values_.push_back(add(tensor::result_op(statement, i, type, shape_)));
    }
  }

  void add_branch() {
    const Expr chosen = condition();
    const int operands = random_.between(1, 3);
    const int results = random_.between(1, 2);
    std::vector<Function> regions;
    while (regions.size() < 2) {
      Maker inner(random_, symbol_count_, depth_ + 1, salt_);
      inner.add_inputs(operands);
      inner.add_steps(random_.below(3));
      regions.push_back(inner.finish(results));
    }
    add_results(add(if_op(chosen, several(operands), regions[0], regions[1])), results);
  }

  // A value that depends on each row of `stack`, and on their order.
  Value folded(Value stack) {
    const Expr count = function_[stack].shape[0];
    const Expr row = tensor::reduction_axis(0, count);
    const Scalar term = at(stack, {row, tensor::output_axis(0, width)}) *
                        tensor::cast(type, tensor::index_value(row + 1));
    const Value sums = add(tensor::reduce_op({width}, tensor::Reducer::sum, {count}, term));
    return add(tensor::compute_op(shape_, at(any(), axes_) + at(sums, {axes_[1]})));
  }

  Value appended(Value stack) { return add(concat_op(function_, {stack, last_row(any())}, 0)); }

  Value grown(Value stack) {
    Value next = appended(stack);
    if (random_.one_in(4)) values_.push_back(folded(stack));
    if (random_.one_in(4)) values_.push_back(folded(appended(stack)));
    if (random_.one_in(4)) next = appended(next);
    return next;
  }

  void add_loop() {
    const int carried = random_.between(1, 3);
    const int captured = random_.below(3);
    const bool grows = random_.one_in(2);
    const Expr iteration = new_symbol();
    std::vector<Value> operands = several(carried + captured);
    Maker inner(random_, symbol_count_, depth_ + 1, iteration);
    inner.add_inputs(carried);
    Value stack = 0;
    if (grows) {
      operands.insert(operands.begin() + carried,
                      random_.one_in(2) ? add(tensor::alloc_op(type, {0, width})) : any());
      Op input = tensor::input_op("stack", type, {new_symbol(), width});
      input.binds = {input.shape[0]};
      stack = inner.add(std::move(input));
    }
    inner.add_inputs(captured);
    inner.add_steps(random_.below(4));
    if (grows) stack = inner.grown(stack);
    const Expr proceeds = random_.one_in(3) ? inner.condition() : 0;
    for (const Value value : inner.several(carried)) inner.add_output(value);
    if (grows) inner.add_output(stack);
    const Expr limit = random_.pick<Expr>({3, 4, sym::mod(rows_, 4)});
    const Value loop = add(loop_op(iteration, limit, proceeds, operands, inner.finish(0)));
    add_results(loop, carried);
    if (!grows) return;
    const Expr count = new_symbol();
    values_.push_back(folded(add(tensor::result_op(loop, carried, type, {count, width}, {count}))));
  }

  void add_step() {
    const int choice = random_.below(depth_ < 2 ? 14 - depth_ : 11);
    if (choice == 11) return add_branch();
    if (choice > 11) return add_loop();
    values_.push_back(choice < 2   ? mix()
                      : choice < 3 ? rearranged()
                      : choice < 4 ? slice_of_concat()
                      : choice < 5 ? add(alloc_copy_op(function_, any()))
                      : choice < 8 ? inserted()
                                   : scattered());
  }

  Random& random_;
  int& symbol_count_;
  int depth_;
  Expr salt_;  // Makes the iterations of a loop differ.
  Expr rows_ = sym::symbol("n", {1, 40});
  Shape shape_{rows_, width};
  Shape axes_ = tensor::output_axes(shape_);
  Function function_;
  std::vector<Value> values_;
};

}  // namespace

Function random_program(Random& random) {
  int symbol_count = 0;
  return Maker(random, symbol_count, 0, 0).make_program();
}

}  // namespace anyshape::testing
