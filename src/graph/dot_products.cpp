#include "graph/dot_products.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "base/narrow.h"
#include "graph/access.h"
#include "graph/codes.h"
#include "graph/contraction.h"
#include "graph/excess.h"
#include "tensor/crossed_dot.h"
#include "tensor/saturating_dot.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using tensor::cast;
using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

constexpr Range signed_half{-32768, 32767};
constexpr Range signed_byte{-128, 127};
constexpr Range unsigned_byte{0, 255};
constexpr Range half_less_a_byte{-32768 + 128, 32767 - 127};
constexpr Range nibble{0, 15};
// The products of a nibble and a byte that 16-bit halves can sum between them.
constexpr int64_t longest_block = 32;
constexpr int64_t shortest_block = 8;
// With a lesser depth or fewer columns, crossed dots would not pay for their corrections.
constexpr int64_t least_crossed = 128;

Scalar integer(int64_t value) { return tensor::integer_constant(DType::i32, value); }
Scalar binary(ScalarOp op, const Scalar& a, const Scalar& b) { return tensor::apply(op, {a, b}); }
bool is_zero(const Scalar& x) { return x->op == ScalarOp::constant && x->bits == 0; }

bool is_within(const std::optional<Range>& range, Range bounds) {
  return range && range->min >= bounds.min && range->max <= bounds.max;
}

/// `parts` side by side in a word, the first lowest.
Scalar word_of(const std::vector<Scalar>& parts, int bits) {
  Scalar word = integer(0);
  for (int part = 0; part < std::ssize(parts); ++part) {
    const Scalar low = binary(ScalarOp::bit_and, parts[part], integer((1 << bits) - 1));
    word = word + binary(ScalarOp::shift_left, low, integer(int64_t{part} * bits));
  }
  return word;
}

/// An element as steps × scale.
struct Scaled {
  Scalar steps;
  Scalar scale = tensor::constant(DType::f32, 1);
};

// The integer that `x` was converted from, or else `x`.
Scalar unconverted(const Scalar& x) {
  return x->op == ScalarOp::cast && x->type == DType::f32 && !is_real(x->operands[0]->type)
             ? x->operands[0]
             : x;
}

Scaled split_scale(const Scalar& element, const std::string& step) {
  if (element->type == DType::f32 && element->op == ScalarOp::mul) {
    for (const int side : {1, 0}) {
      if (block_along(element->operands[side], step) == 1) continue;
      return {unconverted(element->operands[1 - side]), element->operands[side]};
    }
  }
  return {unconverted(element)};
}

/// Steps as code − zero. The code is an i32, and the zero an i32 or an f32.
struct Coded {
  Scalar code;
  Scalar zero;
};

std::optional<Coded> split_zero(const Function& function, const Scalar& steps, Range bounds) {
  const auto shifted = [&](const Scalar& code, const Scalar& zero) -> std::optional<Coded> {
    const auto range = range_of(function, code);
    if (!range || range->max - range->min > bounds.max - bounds.min) return std::nullopt;
    const Scalar shift = integer(is_within(range, bounds) ? 0 : range->min - bounds.min);
    return Coded{cast(DType::i32, code) - shift, zero - cast(zero->type, shift)};
  };
  if (auto whole = shifted(steps, integer(0))) return whole;
  if (steps->op != ScalarOp::sub || (steps->type != DType::i32 && steps->type != DType::f32)) {
    return std::nullopt;
  }
  return shifted(unconverted(steps->operands[0]), steps->operands[1]);
}

class Rewriter {
 public:
  Rewriter(Function& function, const Op& op, const Contraction& contraction, int depth_axis)
      : function_(function),
        op_(op),
        contraction_(contraction),
        last_(static_cast<int>(op.reduction.size()) - 1),
        step_(tensor::reduction_axis_name(last_)),
        depth_(op.reduction.back()),
        row_shape_(function[contraction.rows->source].shape),
        row_indices_(contraction.rows->indices) {
    row_shape_.erase(row_shape_.begin() + depth_axis);
    row_indices_.erase(row_indices_.begin() + depth_axis);
    Shape at = tensor::output_axes(row_shape_);
    at.insert(at.begin() + depth_axis, tensor::reduction_axis(last_, depth_));
    const auto split = [&](const Scalar& load) {
      return split_scale(written_out(function, load, step_, 1), step_);
    };
    rows_ = split(tensor::load(function, contraction.rows->source, at));
    columns_ = split(contraction.columns);
  }

  std::optional<Value> add_by_blocks(int64_t width) {
    const auto coded = split_zero(function_, columns_.steps, nibble);
    if (!coded || op_.type != DType::f32 || last_ > 0 || !contraction_.rows->guards.empty() ||
        !is_within(range_of(function_, rows_.steps), signed_byte)) {
      return std::nullopt;
    }
    int64_t block = longest_block;
    for (const Scalar& x : {rows_.scale, columns_.scale, coded->zero}) {
      block = std::gcd(block, block_along(x, step_));
    }
    if (block < shortest_block || depth_.range().min <= block) return std::nullopt;
    const Expr blocks = sym::ceil_div(depth_, block);
    const Expr turn = tensor::reduction_axis(0, blocks);
    const int64_t words = block / 4;

    // Word w of a block holds its steps w, w + words, …, so that whole vectors are packed at once.
    const Value rows = add_row_words({blocks, words}, [&](const Shape& at) {
      return word_of(row_steps(at[0] * block + at[1], words, 4), 8);
    });
    // The low nibbles go with the first half of those words, and the high ones with the second.
    std::vector<Scalar> nibbles;
    nibbles.reserve(8);
    for (int part = 0; part < 8; ++part) {
      const Expr word = tensor::reduction_axis(1, words / 2) + part % 2 * (words / 2);
      nibbles.push_back(at_step(coded->code, turn * block + word + part / 2 * words));
    }
    const Scalar panels = store({blocks, words / 2}, word_of(nibbles, 4), width);
    Scalar sum = integer(0);
    for (int64_t word = 0; word < words; ++word) {
      Scalar codes =
          tensor::substitute(panels, {{tensor::reduction_axis_name(1), word % (words / 2)}});
      if (word >= words / 2) codes = binary(ScalarOp::shift_right, codes, integer(4));
      codes = binary(ScalarOp::bit_and, codes, integer(0x0F0F0F0F));
      sum = sum + binary(ScalarOp::dot4, codes, load_rows(rows, {turn, word}));
    }

    const auto of_block = [&](const Scalar& x) {
      if (x->op == ScalarOp::constant) return x;
      return store({blocks}, at_step(x, turn * block), width);
    };
    // What the zero point takes off a block is the same for all columns, but for a factor.
    const bool is_fixed = coded->zero->op == ScalarOp::constant;
    const Scalar factor =
        is_fixed ? cast(DType::f32, coded->zero) : tensor::constant(DType::f32, 1);
    Scalar offset = load_rows(add_block_sums(rows, block, factor), {turn});
    if (!is_fixed) {
      const bool is_byte = is_within(range_of(function_, coded->zero), signed_byte);
      offset =
          offset * cast(DType::f32, of_block(is_byte ? cast(DType::i8, coded->zero) : coded->zero));
    }
    const Scalar scaled = tensor::apply(
        ScalarOp::multiply_add,
        {cast(DType::f32, sum), in_product(at_step(rows_.scale, turn * block)), offset});
    return add_packed({blocks}, scaled * of_block(columns_.scale));
  }

  std::optional<Value> add_by_pairs(int64_t width) {
    const auto coded = split_zero(function_, columns_.steps, signed_byte);
    const auto range = range_of(function_, rows_.steps);
    const Scalar scale = in_product(rows_.scale) * columns_.scale;
    if (!coded || coded->zero->type != DType::i32 || !is_within(range, signed_half) ||
        is_summed_over(scale) || lacks_scales_in_padding() || is_summed_over(coded->zero) ||
        (op_.type == DType::f32 && may_overflow())) {
      return std::nullopt;
    }
    const auto scaled = [&](const Scalar& sum) {
      return add(tensor::compute_op(op_.shape,
                                    op_.type == DType::i32 ? sum : cast(DType::f32, sum) * scale));
    };
    if (const Scalar sum = add_by_bytes(*coded, width)) return scaled(sum);
    const bool crosses = is_within(range, half_less_a_byte) && last_ == 0 &&
                         contraction_.batch_axes.empty() && depth_.range().min >= least_crossed &&
                         op_.shape[contraction_.column_axis].range().min >= least_crossed;
    // A word holds a step from each half of the depth, so that whole vectors are packed at once.
    const Expr pairs = crosses ? 2 * sym::ceil_div(depth_, 4) : sym::ceil_div(depth_, 2);
    Shape steps = op_.reduction;
    steps.back() = pairs;
    const Expr pair = tensor::reduction_axis(last_, pairs);
    const Value words = add_row_words(
        {pairs}, [&](const Shape& at) { return word_of(row_steps(at[0], pairs, 2), 16); });
    const Scalar rows = load_rows(words, {pair});
    const Scalar codes =
        word_of({at_step(coded->code, pair), at_step(coded->code, pair + pairs)}, 8);

    Scalar sum;
    if (crosses) {
      sum = add_crossed(rows, codes, sym::ceil_div(depth_, 4), width);
    } else {
      const Scalar panels = cast(DType::i32, store(steps, cast(DType::u16, codes), width));
      const Value product = add_packed(steps, binary(ScalarOp::dot2, rows, panels));
      if (op_.type == DType::i32 && is_zero(coded->zero)) return product;
      sum = tensor::load(function_, product, tensor::output_axes(op_.shape));
    }
    if (!is_zero(coded->zero)) {
      // The zero point takes a multiple of each row's sum off.
      sum = sum - coded->zero * add_side_sum(steps, binary(ScalarOp::dot2, rows, integer(0x0101)));
    }
    return scaled(sum);
  }

 private:
  // The sum of the products by saturating dots, four steps at a time. Null unless the rows are
  // bytes and the weights are known to have little excess.
  Scalar add_by_bytes(const Coded& weights, int64_t width) {
    const auto inputs = split_zero(function_, rows_.steps, unsigned_byte);
    const Expr columns = op_.shape[contraction_.column_axis];
    const Expr column = tensor::output_axis(contraction_.column_axis, columns);
    if (!inputs || inputs->zero->type != DType::i32 || is_summed_over(inputs->zero) || last_ > 0 ||
        !contraction_.rows->guards.empty() || !depth_.is_constant() || !columns.is_constant()) {
      return nullptr;
    }
    const auto excess =
        find_excess(function_, weights.code, tensor::reduction_axis(0, depth_), column);
    if (!excess) return nullptr;

    const Expr words = sym::ceil_div(depth_, 4);
    const Expr turns = words + excess->steps.shape[1];
    const Expr turn = tensor::reduction_axis(0, turns);
    const Value own = add_row_words({words}, [&](const Shape& at) {
      return word_of(spaced(from_floats(inputs->code), at[0], words, 4), 8);
    });
    std::vector<Scalar> bytes = spaced(weights.code, turn, words, 4);
    for (const int second : {1, 3})
      bytes[second] = without_excess(bytes[second - 1], bytes[second]);
    Scalar codes = word_of(bytes, 8);
    Value rows = own;
    if (turns != words) {
      const Scalar further =
          tensor::guarded_load(add(tensor::constant_op(excess->weights)), {turn - words, column},
                               {turn - words}, integer(0));
      codes = tensor::select(tensor::holds(turn - words), further, codes);
      rows = add(tensor::concat_op(function_, {own, add_repeated_steps(own, excess->steps)},
                                   function_[own].rank() - 1));
    }
    const Value product = add_packed(
        {turns}, tensor::saturating_dot({load_rows(rows, {turn}), store({turns}, codes, width)}));

    // (a − p)(w − q) = aw − p(w − q) − qa
    Scalar sum = tensor::load(function_, product, tensor::output_axes(op_.shape));
    if (!is_zero(inputs->zero)) {
      sum = sum - in_product(inputs->zero) * (add_side_sum({depth_}, weights.code) -
                                              weights.zero * integer(depth_.offset()));
    }
    if (is_zero(weights.zero)) return sum;
    const Scalar word = load_rows(own, {tensor::reduction_axis(0, words)});
    return sum -
           weights.zero * add_side_sum({words}, binary(ScalarOp::dot4, word, integer(0x01010101)));
  }

  // Words of the bytes of `words` that `steps` name, as in an Excess.
  Value add_repeated_steps(Value words, const Array& steps) {
    const Value table = add(tensor::constant_op(steps));
    Shape shape = function_[words].shape;
    const Scalar count = integer(shape.back().offset());
    shape.back() = steps.shape[1];
    Shape at = tensor::output_axes(shape);
    const Expr word = std::exchange(at.back(), tensor::data_index(0));
    std::vector<Scalar> bytes;
    for (int part = 0; part < 4; ++part) {
      const Scalar step = tensor::load(function_, table, {part, word});
      const Scalar holder = tensor::indirect_load(
          words, DType::i32, at, {cast(DType::i64, binary(ScalarOp::rem, step, count))});
      bytes.push_back(binary(ScalarOp::shift_right, holder, step / count * integer(8)));
    }
    return add(tensor::compute_op(shape, word_of(bytes, 8)));
  }

  // The sum of the dot products of `rows` and `codes`, which have twice `turns` steps.
  Scalar add_crossed(const Scalar& rows, const Scalar& codes, const Expr& turns, int64_t width) {
    const auto half = [&](const Scalar& words, const Expr& which) {
      return tensor::substitute(words, {{step_, tensor::reduction_axis(0, turns) + which * turns}});
    };
    const Scalar both = half(codes, tensor::reduction_axis(1, 2));
    const Scalar panels = cast(DType::i32, store({turns, 2}, cast(DType::u16, both), width));
    const auto panel = [&](int which) {
      return tensor::substitute(panels, {{tensor::reduction_axis_name(1), which}});
    };
    const Scalar x = half(rows, 0);
    const Scalar y = half(rows, 1);
    const Scalar none = integer(0);
    const Scalar of_rows = add_side_sum({turns}, tensor::crossed_dot({x, y, none, none}));
    const Scalar of_columns =
        add_side_sum({turns}, tensor::crossed_dot({none, none, half(codes, 0), half(codes, 1)}));
    const Value product = add_packed({turns}, tensor::crossed_dot({x, y, panel(0), panel(1)}));
    return tensor::load(function_, product, tensor::output_axes(op_.shape)) - of_rows - of_columns;
  }

  // The sum of a term of one operand, for each element of the product.
  Scalar add_side_sum(const Shape& steps, const Scalar& term) {
    Shape shape = op_.shape;
    Shape at = tensor::output_axes(shape);
    // A sum of the columns has to stay a constant, so it has no open extent.
    const bool of_columns = uses_axis(term, contraction_.column_axis);
    for (const int axis : long_axes(shape)) {
      if (uses_axis(term, axis)) continue;
      shape[axis] = of_columns ? 1 : sym::min(shape[axis], 1);
      at[axis] = 0;
    }
    return tensor::load(function_, add(tensor::reduce_op(shape, tensor::Reducer::sum, steps, term)),
                        at);
  }

  Value add(Op op) {
    op.origins = op_.origins;
    return function_.add(std::move(op));
  }

  Value add_packed(Shape steps, Scalar term) {
    Op packed =
        tensor::reduce_op(op_.shape, tensor::Reducer::sum, std::move(steps), std::move(term));
    packed.vector_axis = contraction_.column_axis;
    return add(std::move(packed));
  }

  Scalar store(const Shape& steps, const Scalar& element, int64_t width) {
    return add_panels(function_, op_, contraction_, width, steps, element);
  }

  bool is_summed_over(const Scalar& x) const {
    return std::ranges::any_of(long_axes(op_.reduction),
                               [&](int axis) { return uses_reduction_axis(x, axis); });
  }

  bool lacks_scales_in_padding() const {
    return !contraction_.rows->guards.empty() &&
           std::ranges::any_of(long_axes(row_shape_),
                               [&](int axis) { return uses_axis(rows_.scale, axis); });
  }

  bool may_overflow() const {
    auto largest = static_cast<double>(sym::product(op_.reduction).range().max);
    for (const Scaled* factor : {&rows_, &columns_}) {
      const auto range = range_of(function_, factor->steps);
      if (!range) return true;
      largest *= static_cast<double>(std::max(-range->min, range->max));
    }
    return largest > std::numeric_limits<int32_t>::max();
  }

  // Beyond the depth it may be anything, but reads only what is there.
  Scalar at_step(const Scalar& x, const Expr& step) const {
    return kept_inside(function_, tensor::substitute(x, {{step_, step}}), depth_ - 1 - step);
  }

  // The rows are quantised as they are packed, and so are never stored as bytes.
  Scalar from_floats(const Scalar& steps) const {
    const auto is_integer = [](const Scalar& load) { return !is_real(load->type); };
    return std::ranges::all_of(tensor::loads_in(steps), is_integer)
               ? written_out(function_, steps, step_, 1)
               : steps;
  }

  std::vector<Scalar> row_steps(const Expr& first, const Expr& distance, int count) const {
    return spaced(from_floats(cast(DType::i32, rows_.steps)), first, distance, count);
  }

  // `steps` at `count` steps that lie `distance` apart, with zeros beyond the depth.
  std::vector<Scalar> spaced(const Scalar& steps, const Expr& first, const Expr& distance,
                             int count) const {
    std::vector<Scalar> parts;
    parts.reserve(count);
    for (int part = 0; part < count; ++part) {
      const Expr step = first + distance * part;
      parts.push_back(
          tensor::select(tensor::holds(depth_ - 1 - step), at_step(steps, step), integer(0)));
    }
    return parts;
  }

  // A tensor with the axes `inner` in place of the rows' depth.
  Value add_row_words(const Shape& inner, const std::function<Scalar(const Shape&)>& word) {
    Shape shape = row_shape_;
    shape.insert(shape.end(), inner.begin(), inner.end());
    const Shape at = tensor::output_axes(shape);
    Op words = tensor::compute_op(shape, word({at.end() - std::ssize(inner), at.end()}));
    words.vector_axis = words.rank() - 1;
    return add(std::move(words));
  }

  // −`factor` × the sum of each block of the rows.
  Value add_block_sums(Value words, int64_t block, const Scalar& factor) {
    Shape shape = function_[words].shape;
    Shape at = tensor::output_axes(shape);
    shape.pop_back();
    at.back() = tensor::reduction_axis(0, block / 4);
    const Scalar sum =
        binary(ScalarOp::dot4, integer(0x01010101), tensor::load(function_, words, at));
    const Scalar scale = at_step(rows_.scale, at[shape.size() - 1] * block);
    return add(tensor::reduce_op(
        shape, tensor::Reducer::sum, {block / 4},
        cast(DType::f32, sum) * (scale * tensor::apply(ScalarOp::neg, {factor}))));
  }

  Scalar load_rows(Value source, const Shape& inner) const {
    Shape indices = row_indices_;
    indices.insert(indices.end(), inner.begin(), inner.end());
    return tensor::guarded_load(source, indices, contraction_.rows->guards,
                                tensor::constant(function_[source].type, 0));
  }

  Scalar in_product(const Scalar& of_rows) const {
    return tensor::substitute(of_rows, tensor::at_indices(row_indices_));
  }

  Function& function_;
  const Op& op_;
  const Contraction& contraction_;
  int last_;
  std::string step_;
  Expr depth_;
  // Of the rows' source without its depth. `rows_` is written in those axes and the step.
  Shape row_shape_;
  Shape row_indices_;
  Scaled rows_;
  Scaled columns_;
};

// The axis of the rows' source that the last reduction axis runs through, whole and alone; or −1.
int find_depth_axis(const Function& function, const Op& op, const Scalar& rows) {
  const Expr step = tensor::reduction_axes(op.reduction).back();
  const auto uses = [&](const Expr& index) { return sym::depends_on(index, step.name()); };
  const auto found = std::ranges::find(rows->indices, step);
  const auto axis = static_cast<int>(found - rows->indices.begin());
  const bool fits = found != rows->indices.end() &&
                    std::ranges::count_if(rows->indices, uses) == 1 &&
                    std::ranges::none_of(rows->guards, uses) && rows->bits == 0 &&
                    function[rows->source].shape[axis] == op.reduction.back();
  return fits ? axis : -1;
}

}  // namespace

std::optional<Value> add_dot_products(Function& function, const Op& op,
                                      const module::Target& target) {
  // NEON's dot products came after the level that `aarch64` stands for.
  if (target.is_gpu() || target.architecture != module::Architecture::x86_64) return std::nullopt;
  const auto contraction = match_product(op);
  if (!contraction || (op.type != DType::i32 && op.type != DType::f32) ||
      op.reduction.back().range().max < few_channels) {
    return std::nullopt;
  }
  const int depth_axis = find_depth_axis(function, op, contraction->rows);
  if (depth_axis < 0) return std::nullopt;
  Rewriter rewriter(function, op, *contraction, depth_axis);
  // A block's codes fill the registers, so its tile is one vector wide.
  if (const auto result = rewriter.add_by_blocks(vector_lanes(target, DType::i32))) return result;
  return rewriter.add_by_pairs(narrow_panel_width(target, op.shape[contraction->column_axis]));
}

}  // namespace anyshape::graph
