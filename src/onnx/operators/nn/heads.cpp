#include "onnx/operators/nn/heads.h"

#include "base/narrow.h"
#include "onnx/operators/math/cast.h"
#include "onnx/operators/tensor/gather.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// How many heads of `queries` share one of `shared`, the keys or the values.
Expr group_size(Node& node, const Tensor& queries, const Tensor& shared) {
  require_rank(shared, 4, "its keys and values, split into heads,");
  node.facts.require_equal(queries.shape[0], shared.shape[0],
                           {"its queries have a batch of {}, but its keys or values {}"});
  if (queries.shape[1] == shared.shape[1]) return 1;
  const Reason reason{"its {} query heads cannot share {} key and value heads",
                      {queries.shape[1], shared.shape[1]}};
  node.facts.require(shared.shape[1] - 1, reason);
  Expr size = sym::floor_div(queries.shape[1], shared.shape[1]);
  node.facts.require(size - 1, reason);
  node.facts.require_equal(queries.shape[1], size * shared.shape[1], reason);
  return size;
}

/// The `stored` keys or values, repeated for each head of `queries` and cast to its type. As one
/// compute, all this fuses into the kernel that packs them, and is never stored.
Tensor for_each_head(Node& node, const Tensor& queries, const Tensor& stored,
                     const Lengths& lengths = {}) {
  const Expr group = group_size(node, queries, stored);
  return node.builder.compute(with(stored.shape, 1, queries.shape[1]), [&](const Indices& i) {
    Scalar element = stored.at(with(i, 1, sym::floor_div(i[1], group)));
    if (lengths) {
      element = select(less(tensor::index_value(i[2]), lengths(i[0])), element,
                       tensor::constant_bits(stored.type, 0));
    }
    return tensor::cast(queries.type, element);
  });
}

}  // namespace

int64_t head_count(Node& node, std::string_view name) {
  const int64_t heads = node.integer(name);
  if (heads < 1) invalid("its {} is {}", name, heads);
  return heads;
}

Tensor split_heads(Node& node, const Tensor& x, const Expr& heads) {
  require_rank(x, 3, "an operand that is split into heads");
  const Expr size = sym::floor_div(x.shape[2], heads);
  node.facts.require_equal(x.shape[2], size * heads,
                           {"a size of {} does not divide into {} heads", {x.shape[2], heads}});
  return move_axis(node, node.builder.reshape(x, {x.shape[0], x.shape[1], heads, size}), 2, 1);
}

Tensor merge_heads(Node& node, const Tensor& x) {
  return node.builder.reshape(move_axis(node, x, 1, 2),
                              {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

Tensor cache_input(Node& node, int position, const Tensor& fresh) {
  Tensor past = node.input(position);
  if (is_narrow(past.type) && wide_type(past.type) == fresh.type) return past;
  return node.input_like(position, fresh);
}

Tensor extend_cache(Node& node, int position, const Tensor& fresh) {
  const Tensor past = cache_input(node, position, fresh);
  return concatenate(node, {past, cast_tensor(node, fresh, past.type)}, 2);
}

Tensor attention_scores(Node& node, const Tensor& queries, const Tensor& stored, float scale) {
  const Tensor keys = for_each_head(node, queries, stored);
  const Expr size = node.facts.require_equal(queries.shape[3], keys.shape[3],
                                             {"its queries have a size of {}, but its keys {}"});
  const Tensor products =
      node.builder.reduce(with(queries.shape, 3, keys.shape[2]), Reducer::sum, {size},
                          [&](const Indices& i, const Indices& r) {
                            return queries.at(with(i, 3, r[0])) * keys.at({i[0], i[1], i[3], r[0]});
                          });
  return map(node, products, [&](const Scalar& x) {
    if (scale != 0) return x * number(x, scale);
    return x * (number(x, 1) / unary(ScalarOp::sqrt, size_as(x->type, size)));
  });
}

Tensor add_to_scores(Node& node, const Tensor& scores, const Tensor& bias) {
  require_broadcast_to(node.facts, bias.shape, scores.shape);
  return node.builder.compute(scores.shape, [&](const Indices& i) {
    return scores.at(i) + tensor::cast(scores.type, broadcast_at(bias, scores.shape, i));
  });
}

Tensor mask_scores(Node& node, const Tensor& scores,
                   const std::function<Scalar(const Indices&)>& is_visible) {
  return node.builder.compute(scores.shape, [&](const Indices& i) {
    return select(is_visible(i), scores.at(i), identity(Reducer::max, scores.type));
  });
}

Tensor mask_future(Node& node, const Tensor& scores, const Expr& past) {
  return mask_scores(node, scores,
                     [&](const Indices& i) { return tensor::holds(past + i[2] - i[3]); });
}

Tensor mask_padding(Node& node, const Tensor& scores, const Lengths& lengths) {
  return mask_scores(node, scores, [&](const Indices& i) {
    return less(tensor::index_value(i[3]), lengths(i[0]));
  });
}

Tensor cap_scores(Node& node, const Tensor& scores, float cap) {
  if (cap <= 0) return scores;
  return map(node, scores, [&](const Scalar& x) {
    return unary(ScalarOp::tanh, x / number(x, cap)) * number(x, cap);
  });
}

Tensor weigh_values(Node& node, const Tensor& probabilities, const Tensor& stored,
                    const Lengths& lengths) {
  const Tensor values = for_each_head(node, probabilities, stored, lengths);
  const Expr keys = node.facts.require_equal(probabilities.shape[3], values.shape[2],
                                             {"it has {} keys, but {} values"});
  return node.builder.reduce(with(probabilities.shape, 3, values.shape[3]), Reducer::sum, {keys},
                             [&](const Indices& i, const Indices& r) {
                               return probabilities.at(with(i, 3, r[0])) *
                                      values.at(with(i, 2, r[0]));
                             });
}

Angles look_up_angles(Node& node, const Tensor& x, const Angles& tables,
                      const std::function<Scalar(const Indices&)>& position) {
  const auto look_up = [&](const Tensor& table) {
    require_rank(table, 2, "its tables of cosines and sines");
    require_rows(node, table.shape[0], x);
    return node.builder.compute({x.shape[0], x.shape[2], table.shape[1]}, [&](const Indices& i) {
      return gathered(node, table, {0, i[2]}, {0}, {position(part(i, 0, 2))});
    });
  };
  return {look_up(tables.cosines), look_up(tables.sines)};
}

Angles angles_at_positions(Node& node, const Tensor& x, const Angles& tables,
                           const Tensor& positions) {
  const Shape tokens{x.shape[0], x.shape[2]};
  require_rank(positions, 2, "its positions");
  require_broadcast_to(node.facts, positions.shape, tokens);
  return look_up_angles(node, x, tables, [&](const Indices& token) {
    return broadcast_at(positions, tokens, token);
  });
}

Tensor rotate(Node& node, const Tensor& x, const Angles& angles, const Expr& pairs,
              bool is_interleaved) {
  const Expr rest = x.shape[3] - 2 * pairs;
  node.facts.require(rest, {"it rotates {} elements of a head of {}", {2 * pairs, x.shape[3]}});
  const Shape tokens{x.shape[0], x.shape[2]};
  for (const Tensor& table : {angles.cosines, angles.sines}) {
    require_rank(table, 3, "without positions, its cosines and sines");
    require_broadcast_to(node.facts, part(table.shape, 0, 2), tokens);
    node.facts.require(table.shape[2] - pairs,
                       {"it has {} angles for {} pairs", {table.shape[2], pairs}});
  }
  const Shape head = is_interleaved ? Shape{pairs, 2} : Shape{2, pairs};
  const Shape leading = part(x.shape, 0, 3);
  const Tensor rotated = node.builder.compute(join(leading, head), [&](const Indices& i) {
    const Expr& pair = i[is_interleaved ? 3 : 4];
    const Expr& side = i[is_interleaved ? 4 : 3];
    const auto member = [&](const Expr& which) {
      return x.at({i[0], i[1], i[2], is_interleaved ? 2 * pair + which : which * pairs + pair});
    };
    const auto at = [&](const Tensor& table) {
      const Indices token = broadcast_indices(part(table.shape, 0, 2), tokens, {i[0], i[2]});
      return table.at(join(token, {pair}));
    };
    return member(side) * at(angles.cosines) +
           member(1 - side) * at(angles.sines) * size_as(x.type, 2 * side - 1);
  });
  return concatenate(node,
                     {node.builder.reshape(rotated, join(leading, {2 * pairs})),
                      narrow(node, x, 3, 2 * pairs, rest)},
                     3);
}

}  // namespace anyshape::onnx
