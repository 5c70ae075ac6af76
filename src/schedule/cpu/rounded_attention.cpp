#include "schedule/cpu/rounded_attention.h"

#include <cmath>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/quantize/dequantization.h"
#include "schedule/restructure.h"
#include "schedule/stages.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/groups.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"
#include "tensor/tile.h"
#include "tiles/dot_product.h"
#include "tiles/words.h"

namespace anyshape::schedule::cpu {

using sym::Expr;
using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

Scalar rounded_word(const Scalar& low, const Scalar& high) {
  const auto bits = [](const Scalar& x) {
    return tensor::cast(DType::i32, tensor::bitcast(DType::u16, tensor::cast(DType::bf16, x)));
  };
  return tiles::word_of({bits(low), bits(high)}, 16);
}

Scalar with_bits(ScalarOp op, const Scalar& x, int64_t bits) {
  return tensor::apply(
      op, {tensor::bitcast(DType::u32, x), tensor::integer_constant(DType::u32, bits)});
}

// Cutting weights off is quicker than rounding them. Their total is of the same cut values, so the
// mean has no bias.
Scalar truncated_word(const Scalar& low, const Scalar& high) {
  return tensor::bitcast(
      DType::i32,
      tensor::apply(ScalarOp::bit_or, {with_bits(ScalarOp::shift_right, low, 16),
                                       with_bits(ScalarOp::bit_and, high, 0xffff0000)}));
}

Scalar sum_of_halves(const Scalar& word) {
  return tensor::bitcast(DType::f32, with_bits(ScalarOp::shift_left, word, 16)) +
         tensor::bitcast(DType::f32, with_bits(ScalarOp::bit_and, word, 0xffff0000));
}

Scalar at(const Scalar& value, const std::string& axis, const Expr& index) {
  return tensor::substitute(value, {{axis, index}});
}

class Rounder {
 public:
  Rounder(const Function& group, const target::Target& target)
      : operation_(*tiles::find_bfloat16_operation(target)),
        keys_(group[tensor::stage_with(group, Role::contraction)].reduction[0]) {
    const int lanes = graph::vector_lanes(target, DType::f32);
    distance_ = int64_t{lanes} * tuning::short_row_accumulators;
    if (words_for(keys_).range().min >= tuning::least_long_row) {
      distance_ = int64_t{lanes} * tuning::long_row_accumulators;
    }
  }

  Value add(Function& group, Op op) {
    switch (op.role) {
      case Role::scores:
        return add_scores(group, std::move(op));
      case Role::logits:
        key_axis_ = tensor::innermost_axis(op);
        return logits_ = group.add(std::move(op));
      case Role::maximum: {
        const auto [low, high] = pair_of_keys(op.body, k_name_, word_index());
        return add_over_words(group, std::move(op), tensor::apply(ScalarOp::max, {low, high}));
      }
      case Role::weights: {
        op.shape[key_axis_] = words_for(keys_);
        const auto [low, high] = pair_of_keys(op.body, tensor::output_axis_name(key_axis_),
                                              tensor::output_axis(key_axis_, op.shape[key_axis_]));
        return weights_ =
                   add_stage(group, Role::weights, op.shape, truncated_word(low, high), key_axis_);
      }
      case Role::total: {
        const Scalar term = sum_of_halves(word_of_weights(group, op.shape));
        return add_over_words(group, std::move(op), term);
      }
      case Role::contraction:
        return add_weighted_sums(group, std::move(op));
      default:
        return group.add(std::move(op));
    }
  }

 private:
  // A word holds two keys that lie `distance_` apart, so that packing works on whole vectors.
  Expr words_for(const Expr& keys) const {
    return distance_ * sym::floor_div(keys, 2 * distance_) +
           sym::min(sym::mod(keys, 2 * distance_), distance_);
  }
  Expr first_key(const Expr& word) const {
    return 2 * distance_ * sym::floor_div(word, distance_) + sym::mod(word, distance_);
  }
  Expr word_index() const { return tensor::reduction_axis(0, words_for(keys_)); }

  // `value` at both keys of a word. A key beyond the last has the logit −infinity.
  std::pair<Scalar, Scalar> pair_of_keys(const Scalar& value, const std::string& axis,
                                         const Expr& word) const {
    const auto at_key = [&](const Expr& key) {
      return tensor::rewrite(at(value, axis, key), [&](tensor::ScalarNode node) {
        if (node.op != ScalarOp::load || node.source != logits_)
          return tensor::make(std::move(node));
        return tensor::guarded_load(logits_, node.indices, {keys_ - 1 - key},
                                    tensor::constant(DType::f32, -INFINITY));
      });
    };
    return {at_key(first_key(word)), at_key(first_key(word) + distance_)};
  }

  Scalar word_of_weights(const Function& group, const Shape& shape) const {
    Shape indices = tensor::output_axes(shape);
    indices[key_axis_] = word_index();
    return tensor::load(group, weights_, indices);
  }

  static Value add_stage(Function& group, Role role, const Shape& shape, const Scalar& body,
                         int innermost) {
    Op op = tensor::compute_op(shape, body);
    op.role = role;
    store_innermost(op, innermost);
    return group.add(std::move(op));
  }

  Value add_over_words(Function& group, Op op, const Scalar& term) const {
    op.reduction = {words_for(keys_)};
    if (op.reduction_bound) op.reduction_bound = words_for(sym::max(*op.reduction_bound, 0));
    op.body = term;
    tensor::find_operands(op);
    return group.add(std::move(op));
  }

  // Adds panels like those that `columns` reads, but of `words` words along K. `word_at` gives each
  // from the earlier panels' element at any K index. Gives their load.
  static Scalar add_panels(Function& group, const Scalar& columns, const Expr& words,
                           const std::function<Scalar(const std::function<Scalar(const Expr&)>&,
                                                      const Expr&)>& word_at) {
    const Op panels = group[columns->source];
    const int depth_axis = panels.rank() - 2;
    Shape shape = panels.shape;
    shape[depth_axis] = words;
    const auto element = [&](const Expr& k) {
      return at(panels.body, tensor::output_axis_name(depth_axis), k);
    };
    const Value stage =
        add_stage(group, Role::panels, shape,
                  word_at(element, tensor::output_axis(depth_axis, words)), panels.rank() - 1);
    group[stage].vector_axis = panels.vector_axis;
    Shape indices = columns->indices;
    indices[depth_axis] = tensor::reduction_axis(0, words);
    return tensor::load(group, stage, indices);
  }

  // A word holds an index from each half of a head.
  Value add_scores(Function& group, Op op) const {
    const graph::Contraction product = graph::match_contraction(op).value();
    const Expr words = sym::floor_div(op.reduction[0], 2);
    Shape shape = op.shape;
    shape[op.vector_axis] = words;
    const Expr word = tensor::output_axis(op.vector_axis, words);
    const Value queries = add_stage(
        group, Role::none, shape,
        rounded_word(at(product.rows, k_name_, word), at(product.rows, k_name_, word + words)),
        op.vector_axis);
    Shape indices = tensor::output_axes(op.shape);
    indices[op.vector_axis] = tensor::reduction_axis(0, words);
    const Scalar panels =
        add_panels(group, product.columns, words, [&](const auto& element, const Expr& k) {
          return rounded_word(element(k), element(k + words));
        });
    op.reduction = {words};
    op.body = tensor::tile(operation_, {tensor::load(group, queries, indices), panels});
    tensor::find_operands(op);
    return group.add(std::move(op));
  }

  Value add_weighted_sums(Function& group, Op op) const {
    const Scalar columns = graph::match_contraction(op).value().columns;
    const Scalar panels =
        add_panels(group, columns, words_for(keys_), [&](const auto& element, const Expr& word) {
          const auto value = [&](const Expr& key) {
            const Expr spare = keys_ - 1 - key;
            return tensor::select(tensor::holds(spare),
                                  graph::kept_inside(group, element(key), spare),
                                  tensor::constant(DType::f32, 0));
          };
          return rounded_word(value(first_key(word)), value(first_key(word) + distance_));
        });
    const Scalar term = tensor::tile(operation_, {word_of_weights(group, op.shape), panels});
    return add_over_words(group, std::move(op), term);
  }

  const target::TileOperation& operation_;
  const std::string k_name_ = tensor::reduction_axis_name(0);
  Expr keys_;
  int64_t distance_ = 1;
  int key_axis_ = -1;
  Value logits_ = -1;
  Value weights_ = -1;
};

}  // namespace

bool rounding_attention_pays(const Function& group, const target::Target& target) {
  if (tensor::kind_of(group) != tensor::GroupKind::attention ||
      tiles::find_bfloat16_operation(target) == nullptr) {
    return false;
  }
  const Op& scores = group[tensor::stage_with(group, Role::scores)];
  const Op& sums = group[tensor::stage_with(group, Role::contraction)];
  const int64_t width = scores.reduction[0].constant().value_or(0);
  const auto packs_columns = [&](const Op& op) {
    return graph::is_product_of_loads(op) &&
           group[graph::match_contraction(op).value().columns->source].role == Role::panels;
  };
  return width >= tuning::least_rounded_head_width && width % 2 == 0 &&
         sums.reduction[0].range().max >= tuning::least_rounded_keys && packs_columns(scores) &&
         packs_columns(sums);
}

void round_attention(Function& group, const target::Target& target) {
  Rounder rounder(group, target);
  tensor::rewrite_ops(
      group, [&](Function& result, Op op, Value) { return rounder.add(result, std::move(op)); });
  tensor::remove_dead_ops(group);
}

}  // namespace anyshape::schedule::cpu
