// NonMaxSuppression. Each iteration of a loop takes the best open box of every batch and class, and
// drops the boxes that overlap it. That runs on only the best-scored boxes, and again on more of
// them if it has not taken enough.

#include <array>

#include "onnx/control/control_flow.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

enum class State { dropped, open, taken };

Scalar state(State value) { return tensor::integer_constant(DType::i32, static_cast<int>(value)); }

/// The least and the greatest coordinate on one axis, and then on the other.
template <typename T>
using Edges = std::array<T, 4>;

Edges<Scalar> edges_of(const Edges<Scalar>& box, bool is_centred) {
  Edges<Scalar> edges;
  for (size_t axis = 0; axis < 2; ++axis) {
    const Scalar& first = box.at(axis);
    const Scalar& second = box.at(axis + 2);
    const Scalar half = second * number(second, 0.5);
    edges.at(2 * axis) = is_centred ? first - half : minimum(first, second);
    edges.at(2 * axis + 1) = is_centred ? first + half : maximum(first, second);
  }
  return edges;
}

Scalar overlaps(const Edges<Scalar>& a, const Edges<Scalar>& b, const Scalar& threshold) {
  const auto area = [](const Edges<Scalar>& box) { return (box[1] - box[0]) * (box[3] - box[2]); };
  const Edges<Scalar> shared{maximum(a[0], b[0]), minimum(a[1], b[1]), maximum(a[2], b[2]),
                             minimum(a[3], b[3])};
  const Scalar meet = both(less(shared[0], shared[1]), less(shared[2], shared[3]));
  return both(meet, less(threshold, area(shared) / (area(a) + area(b) - area(shared))));
}

// The first attempt has this many candidates for each box that may be taken, and each further one
// this many times as many as the last.
constexpr int64_t first_candidates_a_box = 2;
constexpr int64_t growth = 4;
constexpr int64_t least_candidates = 256;

struct Scores {
  Tensor keys;
  /// For each batch and class, how many boxes pass the threshold.
  Tensor passing;
  Expr most_passing;
};

Scores read_scores(Node& node, const Tensor& scores) {
  if (!node.has_input(4)) {
    const auto all = [&](const Indices&) { return size_as(DType::i32, scores.shape[2]); };
    return {scores, node.builder.compute(part(scores.shape, 0, 2), all), scores.shape[2]};
  }
  const Scalar threshold = only_element(node, node.input_like(4, scores), "its score threshold");
  const Tensor passing = reduce_axes(
      node, scores.shape, {2}, false, Reducer::sum,
      [&](const Indices& i) { return cast(DType::i32, less(threshold, scores.at(i))); });
  // A NaN does not pass, but would come first.
  const Tensor keys = map(node, scores, [&](const Scalar& score) {
    return select(less(threshold, score), score, identity(Reducer::max, score->type));
  });
  return {keys, passing,
          read_greatest(node, passing.shape, [&](const Indices& i) { return passing.at(i); })};
}

/// One iteration. It takes the first open box. If none is open it takes any, which changes nothing.
Iteration take_best(Node& node, const Tensor& states, const Edges<Tensor>& edges,
                    const Scalar& threshold) {
  const auto is_open = [](const Scalar& value) { return equal(value, state(State::open)); };
  const Tensor best = reduce_axes(node, states.shape, {2}, false, Reducer::min, [&](const auto& i) {
    return select(is_open(states.at(i)), size_as(DType::i32, i[2]),
                  size_as(DType::i32, states.shape[2] - 1));
  });
  const Tensor next = node.builder.compute(states.shape, [&](const Indices& i) {
    const Scalar position = best.at({i[0], i[1]});
    Edges<Scalar> box;
    Edges<Scalar> best_box;
    for (size_t edge = 0; edge < box.size(); ++edge) {
      box.at(edge) = edges.at(edge).at(i);
      best_box.at(edge) = gathered(node, edges.at(edge), i, {2}, {position});
    }
    const Scalar other =
        select(overlaps(best_box, box, threshold), state(State::dropped), state(State::open));
    const Scalar is_best = equal(position, size_as(DType::i32, i[2]));
    return select(is_open(states.at(i)), select(is_best, state(State::taken), other), states.at(i));
  });
  const Expr any_open = read_greatest(
      node, next.shape, [&](const Indices& i) { return cast(DType::i32, is_open(next.at(i))); });
  return {{next}, {}, any_open - 1};
}

Scalar is_taken(const Scalar& value) { return equal(value, state(State::taken)); }

/// The states of the boxes in `order`, once at most `limit` are taken in each batch and class.
Tensor suppress(Node& node, const Tensor& boxes, const Tensor& order, const Tensor& passing,
                const Expr& limit) {
  const bool is_centred = node.flag("center_point_box");
  const Scalar threshold = node.has_input(3)
                               ? only_element(node, node.input_like(3, boxes), "its IoU threshold")
                               : tensor::constant(boxes.type, 0);
  Edges<Tensor> edges;
  for (size_t edge = 0; edge < edges.size(); ++edge) {
    edges.at(edge) = node.builder.compute(order.shape, [&](const Indices& i) {
      Edges<Scalar> box;
      for (int entry = 0; entry < 4; ++entry) {
        box.at(entry) = gathered(node, boxes, {i[0], 0, entry}, {1}, {order.at(i)});
      }
      return edges_of(box, is_centred).at(edge);
    });
  }
  const Tensor states = node.builder.compute(order.shape, [&](const Indices& i) {
    const Scalar passes = less(size_as(DType::i32, i[2]), passing.at({i[0], i[1]}));
    return select(passes, state(State::open), state(State::dropped));
  });
  const auto iteration = [&](const Expr&, const Tensors& carried) {
    return take_best(node, carried[0], edges, threshold);
  };
  return repeat(node.builder, sym::min(limit, order.shape[2]), {states}, iteration).at(0);
}

/// The positions of as many of the best boxes as it takes, and their states.
Tensors suppress_enough(Node& node, const Tensor& boxes, const Scores& scores, const Expr& limit) {
  const auto attempt = [&](const Expr&, const Tensors& last) -> Iteration {
    const Expr wanted = sym::max(growth * last[0].shape[2],
                                 sym::max(first_candidates_a_box * limit, least_candidates));
    const Expr count = node.builder.define(sym::min(wanted, scores.most_passing), any_size);
    const Tensor order = sorted_positions(node, scores.keys, 2, true, count);
    const Tensor states = suppress(node, boxes, order, scores.passing, limit);
    const Tensor taken =
        reduce_axes(node, states.shape, {2}, false, Reducer::sum,
                    [&](const Indices& i) { return cast(DType::i32, is_taken(states.at(i))); });
    const Expr is_short = read_greatest(node, taken.shape, [&](const Indices& i) {
      return cast(DType::i32, both(less(taken.at(i), size_as(DType::i32, limit)),
                                   less(size_as(DType::i32, count), scores.passing.at(i))));
    });
    return {{order, states}, {}, is_short - 1};
  };
  const Shape none = with(scores.keys.shape, 2, 0);
  // Far more than any number of boxes needs.
  constexpr int64_t most_attempts = 32;
  const Tensors last =
      repeat(node.builder, most_attempts,
             {node.builder.alloc(DType::i64, none), node.builder.alloc(DType::i32, none)}, attempt);
  const Expr count = node.facts.require_equal(last[0].shape[2], last[1].shape[2],
                                              {"it has {} boxes, but {} states"});
  const Shape shape = with(none, 2, count);
  return {node.builder.conform(last[0], shape), node.builder.conform(last[1], shape)};
}

void non_max_suppression(Node& node) {
  const Tensor boxes = node.float_input(0);
  const Tensor scores = node.input_like(1, boxes);
  require_rank(boxes, 3, "its boxes");
  require_rank(scores, 3, "its scores");
  node.facts.require_equal(boxes.shape[0], scores.shape[0],
                           {"its boxes have a batch size of {}, but its scores {}"});
  node.facts.require_equal(boxes.shape[1], scores.shape[2], {"it has {} boxes, but scores for {}"});
  node.facts.require_equal(boxes.shape[2], 4, {"its boxes have {} coordinates, not {}"});
  const Expr given = node.has_input(2) ? node.size_input(2, "its limit on boxes") : 0;
  const Expr limit = sym::max(sym::min(given, scores.shape[2]), 0);

  const Tensors candidates = suppress_enough(node, boxes, read_scores(node, scores), limit);
  const Shape& shape = candidates[0].shape;
  const Tensor taken = true_positions(node, flatten(node, map(node, candidates[1], is_taken)));
  const Tensor numbers = slices_at(node, flatten(node, candidates[0]), 0, taken);
  node.produce(node.builder.compute({taken.shape[0], 3}, [&](const Indices& i) {
    Scalars columns = coordinates(taken.at({i[0]}), shape);
    columns[2] = numbers.at({i[0]});
    return tensor::choose(i[1], columns);
  }));
}

}  // namespace

Operators suppression_operators() { return {{"NonMaxSuppression", non_max_suppression}}; }

}  // namespace anyshape::onnx
