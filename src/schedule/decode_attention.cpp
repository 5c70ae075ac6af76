#include "schedule/decode_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/analysis/contraction.h"
#include "graph/fuse/classify.h"
#include "graph/quantize/dequantization.h"
#include "schedule/restructure.h"
#include "schedule/softmax.h"
#include "schedule/stages.h"
#include "tensor/patterns.h"
#include "tensor/rewrite.h"

namespace anyshape::schedule {

using sym::Expr;
using tensor::Function;
using tensor::Op;
using tensor::Reducer;
using tensor::Role;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

Scalar number(double value) { return tensor::constant(DType::f32, value); }
Scalar exp(const Scalar& x) { return tensor::apply(ScalarOp::exp, {x}); }

Scalar is_flagged(const Function& group, Value flag) {
  const Scalar value = tensor::load(group, flag, tensor::output_axes(group[flag].shape));
  return tensor::apply(ScalarOp::less, {tensor::integer_constant(DType::i32, 0), value});
}

/// An attention's operands, in the axes of its second product. The reduction axis 0 counts the
/// keys, and 1 the elements of a key.
struct Operands {
  graph::SoftmaxProduct softmax;
  Scalar query;
  Scalar key;
  Scalar value;
  int column_axis = 0;
  int head_axis = -1;  ///< Absent if no heads share their keys.
  DecodeSizes sizes;
};

int64_t largest_divisor(int64_t value, int64_t most) {
  while (value % most != 0) --most;
  return most;
}

void find_head_groups(Operands& x, const Shape& shape, int64_t most_heads) {
  for (const int axis : graph::long_axes(shape)) {
    if (axis == x.column_axis || !shape[axis].is_constant() || shape[axis] == 0) continue;
    const std::string name = tensor::output_axis_name(axis);
    const int64_t sharing =
        std::gcd(shape[axis].offset(),
                 std::gcd(graph::block_along(x.key, name), graph::block_along(x.value, name)));
    if (largest_divisor(sharing, most_heads) <= x.sizes.heads) continue;
    x.sizes.heads = largest_divisor(sharing, most_heads);
    x.head_axis = axis;
  }
}

std::optional<Operands> find_operands(const Function& group, int64_t most_heads) {
  if (tensor::kind_of(group) != tensor::GroupKind::attention) return std::nullopt;
  const Value stage = tensor::stage_with(group, Role::contraction);
  const Op& product = group[stage];
  Operands x{graph::match_softmax_product(group, stage).value()};
  if (!graph::has_fixed_heads(product, group[x.softmax.scores])) return std::nullopt;
  const Op& scores = group[x.softmax.scores];

  const std::vector<Scalar> loads = tensor::loads_in(x.softmax.logit);
  const Scalar& score = *std::ranges::find(loads, x.softmax.scores, &tensor::ScalarNode::source);
  sym::Substitution in_product = tensor::at_indices(score->indices);
  in_product[tensor::reduction_axis_name(0)] = tensor::reduction_axis(1, scores.reduction[0]);
  x.query =
      tensor::substitute(graph::with_maps_inlined(group, scores.body->operands[0]), in_product);
  x.key = tensor::substitute(graph::with_maps_inlined(group, scores.body->operands[1]), in_product);
  x.value = graph::with_maps_inlined(group, product.body->operands[1]);
  x.column_axis = product.vector_axis;
  find_head_groups(x, product.shape, most_heads);

  Shape passes = product.shape;
  passes[x.column_axis] = 1;
  if (x.head_axis >= 0) passes[x.head_axis] = passes[x.head_axis].offset() / x.sizes.heads;
  const std::vector<int> rows = graph::match_contraction(product).value().row_axes;
  x.sizes.queries = rows.empty() ? 1 : product.shape[rows.back()];
  x.sizes.keys = product.reduction[0];
  x.sizes.passes = sym::product(passes);
  x.sizes.key_width = scores.reduction[0].offset();
  x.sizes.value_width = product.shape[x.column_axis].offset();
  return x;
}

// Where `logit` may be other than −infinity, whatever the score; null if that is not known.
Scalar visibility(const Scalar& logit, Value scores) {
  if (logit->op != ScalarOp::select || !is_number(logit->operands[2], -INFINITY)) return nullptr;
  const Scalar& condition = logit->operands[0];
  Scalar inner = visibility(logit->operands[1], scores);
  if (std::ranges::count(tensor::loads_in(condition), scores, &tensor::ScalarNode::source) > 0) {
    return inner;
  }
  return inner ? tensor::apply(ScalarOp::bit_and, {condition, inner}) : condition;
}

/// Adds the stages of both kernels to a group that has lost its second product and its result.
class Splitter {
 public:
  Splitter(Function& group, Operands operands, Shape shape, int64_t piece_keys)
      : group_(group),
        x_(std::move(operands)),
        shape_(std::move(shape)),
        piece_keys_(piece_keys),
        pieces_(sym::ceil_div(x_.sizes.keys, piece_keys)),
        greatest_(greatest_weight(x_.sizes.keys)) {
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      if (axis == x_.column_axis) continue;
      outer_.push_back(axis == x_.head_axis ? sym::floor_div(shape_[axis], heads()) : shape_[axis]);
    }
    stages_.piece_axis = static_cast<int>(outer_.size());
    stages_.head_axis = stages_.piece_axis + 1;
    stages_.last_axis = stages_.piece_axis + 2;
    first_key_ = tensor::output_axis(stages_.piece_axis, pieces_) * piece_keys;
    stages_.keys_left = x_.sizes.keys - first_key_;
  }

  PieceStages add_pieces() {
    const Value first = group_.size();
    add_scores();
    add_softmax();
    const int64_t width = x_.sizes.value_width;
    const Scalar value =
        tensor::select(exists(each_key()), at_key(x_.value, each_key(), own(width)), number(0));
    stages_.sums = add(reduce(width, Reducer::sum, load(stages_.weights, each_key()) * value));
    // The mean of the piece's values. A total is 0, or at least the greatest weight.
    const Scalar divisor = tensor::apply(ScalarOp::max, {load(stages_.total, 0), greatest_});
    partial_ = add(tensor::compute_op(piece_shape(width),
                                      if_flag(load(stages_.sums, own(width)), 0) / divisor));
    for (Value stage = first; stage < partial_; ++stage) group_[stage].fused_into = partial_;
    group_[stages_.maximum].is_also_stored = group_[stages_.total].is_also_stored = true;
    return stages_;
  }

  /// Adds `result`, which reads the second product as `product`.
  void add_merging(Op result, Value product) {
    const Value first = group_.size();
    const Expr each = tensor::reduction_axis(0, pieces_);
    const Expr column = tensor::output_axis(x_.column_axis, shape_[x_.column_axis]);
    const auto with = [&](Shape shape, const Expr& value) {
      shape[x_.column_axis] = value;
      return shape;
    };
    const auto add_row = [&](Op op) {
      store_innermost(op, x_.column_axis);
      return group_.add(std::move(op));
    };
    const auto at = [&](Value stage, const Expr& index) {
      return tensor::load(group_, stage, with(tensor::output_axes(shape_), index));
    };
    const Value maximum = add_row(tensor::reduce_op(with(shape_, 1), Reducer::max, {pieces_},
                                                    of_piece(stages_.maximum, each, 0)));
    const Expr piece = tensor::output_axis(x_.column_axis, pieces_);
    const Scalar distance = of_piece(stages_.maximum, piece, 0) - finite_shift(at(maximum, 0));
    const Value factors = add_row(tensor::compute_op(
        with(shape_, pieces_), exp(distance) * of_piece(stages_.total, piece, 0)));
    const Value total =
        add_row(tensor::reduce_op(with(shape_, 1), Reducer::sum, {pieces_}, at(factors, each)));
    const Value sums = add_row(tensor::reduce_op(
        shape_, Reducer::sum, {pieces_}, at(factors, each) * of_piece(partial_, each, column)));
    result.body = tensor::rewrite(result.body, [&](tensor::ScalarNode node) {
      if (node.op != ScalarOp::load || node.source != product) return tensor::make(std::move(node));
      return normalized(x_.softmax, tensor::load(group_, sums, node.indices),
                        tensor::load(group_, total, with(node.indices, 0)), x_.sizes.keys,
                        greatest_);
    });
    const Value last = group_.outputs[0].value = group_.add(std::move(result));
    for (Value stage = first; stage < last; ++stage) group_[stage].fused_into = last;
  }

 private:
  int64_t heads() const { return x_.sizes.heads; }
  Expr own(int64_t extent) const { return tensor::output_axis(stages_.last_axis, extent); }
  Expr each_key() const { return tensor::reduction_axis(0, piece_keys_); }
  Scalar exists(const Expr& key) const { return tensor::holds(stages_.keys_left - 1 - key); }

  Shape piece_shape(int64_t last) const {
    Shape shape = outer_;
    shape.insert(shape.end(), {pieces_, heads(), last});
    return shape;
  }

  Op reduce(int64_t last, Reducer reducer, Scalar term) const {
    return tensor::reduce_op(piece_shape(last), reducer, {piece_keys_}, std::move(term));
  }

  Value add(Op op) {
    op.strides = tensor::row_major_strides(op.shape);
    return group_.add(std::move(op));
  }

  Scalar load(Value stage, const Expr& last) const {
    Shape indices = tensor::output_axes(group_[stage].shape);
    indices.back() = last;
    return tensor::load(group_, stage, std::move(indices));
  }

  // From the axes of the product to those of the pieces. Beyond the last key, it is at that one.
  sym::Substitution in_piece(const Expr& key, const Expr& element, const Expr& head) const {
    sym::Substitution axes{
        {tensor::reduction_axis_name(0), sym::min(first_key_ + key, x_.sizes.keys - 1)},
        {tensor::reduction_axis_name(1), element},
        {tensor::output_axis_name(x_.column_axis), element}};
    for (int axis = 0, position = 0; axis < std::ssize(shape_); ++axis) {
      if (axis == x_.column_axis) continue;
      const Expr index = tensor::output_axis(position, outer_[position]);
      axes[tensor::output_axis_name(axis)] = axis == x_.head_axis ? index * heads() + head : index;
      ++position;
    }
    return axes;
  }

  Scalar at_key(const Scalar& operand, const Expr& key, const Expr& element) const {
    return tensor::substitute(
        operand, in_piece(key, element, tensor::output_axis(stages_.head_axis, heads())));
  }

  // From the axes of the product: the element `last` of a stage of the first kernel.
  Scalar of_piece(Value stage, const Expr& piece, const Expr& last) const {
    Shape indices = tensor::output_axes(shape_);
    Expr head = 0;
    if (x_.head_axis >= 0) {
      head = sym::mod(indices[x_.head_axis], heads());
      indices[x_.head_axis] = sym::floor_div(indices[x_.head_axis], heads());
    }
    indices.erase(indices.begin() + x_.column_axis);
    indices.insert(indices.end(), {piece, head, last});
    return tensor::load(group_, stage, std::move(indices));
  }

  Scalar if_flag(const Scalar& value, double otherwise) const {
    if (stages_.flag < 0) return value;
    return tensor::select(is_flagged(group_, stages_.flag), value, number(otherwise));
  }

  void add_flag() {
    // Only with fast maths are there visible keys, and may a hidden NaN be skipped.
    const Scalar visible = visibility(x_.softmax.logit, x_.softmax.scores);
    if (!visible || !x_.softmax.visible_keys) return;
    const Expr head = tensor::reduction_axis(1, heads());
    const Scalar term = tensor::substitute(visible, in_piece(each_key(), 0, head));
    Op flag = reduce(1, Reducer::max, tensor::cast(DType::i32, term));
    flag.shape[stages_.head_axis] = 1;
    if (graph::uses_reduction_axis(term, 1)) flag.reduction.emplace_back(heads());
    stages_.flag = add(std::move(flag));
  }

  void add_scores() {
    const int64_t width = x_.sizes.key_width;
    Shape shape = piece_shape(width);
    shape[stages_.piece_axis] = 1;
    stages_.queries = add(tensor::compute_op(shape, at_key(x_.query, 0, own(width))));
    add_flag();
    const Expr element = tensor::reduction_axis(0, width);
    stages_.scores = add(tensor::reduce_op(
        piece_shape(piece_keys_), Reducer::sum, {width},
        load(stages_.queries, element) * at_key(x_.key, own(piece_keys_), element)));
  }

  void add_softmax() {
    const Expr key = own(piece_keys_);
    const Scalar logit =
        tensor::rewrite(at_key(x_.softmax.logit, key, 0), [&](tensor::ScalarNode node) {
          const bool is_score = node.op == ScalarOp::load && node.source == x_.softmax.scores;
          return is_score ? if_flag(load(stages_.scores, key), 0) : tensor::make(std::move(node));
        });
    const Shape shape = piece_shape(piece_keys_);
    stages_.logits =
        add(tensor::compute_op(shape, tensor::select(exists(key), logit, number(-INFINITY))));
    stages_.maximum = add(reduce(1, Reducer::max, load(stages_.logits, each_key())));
    const Scalar shift = finite_shift(load(stages_.maximum, 0));
    stages_.weights =
        add(tensor::compute_op(shape, exp(load(stages_.logits, key) - shift) * greatest_));
    stages_.total = add(reduce(1, Reducer::sum, load(stages_.weights, each_key())));
  }

  Function& group_;
  Operands x_;
  Shape shape_;  // Of the second product.
  int64_t piece_keys_;
  Expr pieces_;
  Scalar greatest_;
  Shape outer_;
  Expr first_key_;
  PieceStages stages_;
  Value partial_ = -1;
};

// The stages as the function of the first kernel numbers them. They are its last but one.
PieceStages renumbered(PieceStages stages, const Function& kernel) {
  const Value shift = kernel.size() - 2 - stages.sums;
  for (Value* stage : {&stages.queries, &stages.flag, &stages.scores, &stages.logits,
                       &stages.maximum, &stages.weights, &stages.total, &stages.sums}) {
    if (*stage >= 0) *stage += shift;
  }
  return stages;
}

// Leaves out the groups whose results nothing needs any more.
void remove_dead_groups(std::vector<graph::Group>& groups) {
  std::vector<Value> needed{groups.back().result};
  for (size_t i = groups.size(); i-- > 0;) {
    if (std::ranges::count(needed, groups[i].result) == 0) {
      groups.erase(groups.begin() + static_cast<int64_t>(i));
      continue;
    }
    std::ranges::copy(groups[i].operands, std::back_inserter(needed));
  }
}

}  // namespace

std::optional<DecodeSizes> decode_sizes(const Function& group, int64_t most_heads) {
  const auto operands = find_operands(group, most_heads);
  return operands ? std::optional(operands->sizes) : std::nullopt;
}

void compute_piece_at(Schedule& schedule, const PieceStages& stages, Loop task) {
  for (Value stage = stages.queries; stage <= stages.sums; ++stage)
    schedule.compute_at(stage, task);
  if (stages.flag < 0) return;
  for (const Value product : {stages.scores, stages.sums}) {
    schedule.compute_if(product, is_flagged(schedule.group(), stages.flag));
  }
}

std::vector<Loop> piece_loops(const Schedule& schedule, const PieceStages& stages) {
  std::vector<Loop> loops = schedule.loops(schedule.result());
  std::erase_if(loops, [&](Loop loop) { return loop.id > stages.piece_axis; });
  return loops;
}

std::vector<Loop> head_loops(const Schedule& schedule, const PieceStages& stages, Value stage) {
  if (schedule.group()[stage].shape[stages.head_axis] == 1) return {};
  return {Schedule::axis(stage, stages.head_axis)};
}

void end_in_vectors(Schedule& schedule, std::vector<Loop> unrolled, Loop lanes) {
  for (const Loop loop : unrolled) schedule.unroll(loop);
  schedule.vectorize(lanes);
  unrolled.push_back(lanes);
  move_innermost(schedule, unrolled);
}

Scheduled in_pieces_of_keys(
    Function group, int64_t most_heads, int64_t piece_keys,
    const std::function<Schedule(Function, const PieceStages&)>& schedule_pieces,
    const std::function<Scheduled(const Function&)>& schedule_other) {
  const Value product = find_epilogue(group).value().first;
  Splitter splitter(group, find_operands(group, most_heads).value(), group[product].shape,
                    piece_keys);
  const Op result = group.ops.back();
  const PieceStages stages = splitter.add_pieces();
  splitter.add_merging(result, product);

  std::vector<graph::Group> groups = graph::extract_groups(group);
  remove_dead_groups(groups);
  // They are results of the first kernel, but not of the whole.
  group[stages.maximum].is_also_stored = group[stages.total].is_also_stored = false;
  return in_sequence(group, std::move(groups), [&](Function piece, bool) -> Scheduled {
    if (tensor::results_of(piece).size() == 1) {
      graph::classify_group(piece);
      return schedule_other(piece);
    }
    const PieceStages own = renumbered(stages, piece);
    return {"", schedule_pieces(std::move(piece), own)};
  });
}

}  // namespace anyshape::schedule
