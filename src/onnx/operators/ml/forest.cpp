#include "onnx/operators/ml/forest.h"

#include <algorithm>
#include <cmath>

#include "onnx/control/control_flow.h"

namespace anyshape::onnx {
namespace {

constexpr int64_t many_rows = 32;
/// Bounds the memory for the leaves that rows reach.
constexpr int64_t rows_a_block = 2048;
/// Of the table with each leaf's weight for each target.
constexpr int64_t most_weights = int64_t{1} << 28;

void verify(const Forest& forest) {
  const auto check = [](int64_t index, int64_t count, std::string_view what) {
    if (index < 0 || index >= count) invalid("it names {} {}, but has {}", what, index, count);
  };
  const auto check_link = [&](const Forest::Link& link) {
    check(link.position, link.is_leaf ? forest.leaves : std::ssize(forest.branches), "node");
  };
  if (forest.roots.empty()) invalid("it has no trees");
  if (forest.targets < 1) invalid("it has {} targets", forest.targets);
  if (forest.leaves > most_weights / forest.targets) {
    unsupported("its {} leaves by {} targets are beyond the limit of {}", forest.leaves,
                forest.targets, most_weights);
  }
  std::ranges::for_each(forest.roots, check_link);
  for (const Forest::Branch& branch : forest.branches) {
    check(branch.feature, INT32_MAX, "feature");
    check_link(branch.then);
    check_link(branch.otherwise);
  }
  for (const Forest::Weight& weight : forest.weights) {
    check(weight.leaf, forest.leaves, "leaf");
    check(weight.target, forest.targets, "target");
  }
}

/// The most branches on any path.
int64_t depth_of(const Forest& forest) {
  std::vector<int64_t> parents(forest.branches.size());
  for (const Forest::Branch& branch : forest.branches) {
    for (const Forest::Link& link : {branch.then, branch.otherwise}) {
      if (!link.is_leaf) ++parents[link.position];
    }
  }
  std::vector<int64_t> level;
  for (int64_t i = 0; i < std::ssize(parents); ++i) {
    if (parents[i] == 0) level.push_back(i);
  }
  int64_t depth = 0;
  for (; !level.empty(); ++depth) {
    std::vector<int64_t> next;
    for (const int64_t i : level) {
      for (const Forest::Link& link : {forest.branches[i].then, forest.branches[i].otherwise}) {
        if (!link.is_leaf && --parents[link.position] == 0) next.push_back(link.position);
      }
    }
    level = std::move(next);
  }
  if (std::ranges::any_of(parents, [](int64_t count) { return count > 0; }))
    invalid("its trees have a cycle");
  return depth;
}

/// `table[leading…, index]`. The tables have been verified, so no index needs a check.
Scalar look_up(const Tensor& table, Indices leading, const Scalar& index,
               const Indices& trailing = {}) {
  leading.push_back(tensor::data_index(0));
  return tensor::indirect_load(table.value, table.type, join(leading, trailing),
                               {cast(DType::i64, index)});
}

Tensor real_tensor(Node& node, const std::vector<double>& values, DType type) {
  if (type == DType::f64) return list_tensor(node, values);
  std::vector<float> rounded(values.size());
  std::ranges::transform(values, rounded.begin(),
                         [](double value) { return static_cast<float>(value); });
  return list_tensor(node, rounded);
}

/// The leaves are the first nodes. Each leads to itself, so that every walk can take as many steps.
class Walker {
 public:
  Walker(Node& node, const Forest& forest, const Tensor& x) : node_(node) {
    const auto number_of = [&](const Forest::Link& link) {
      return static_cast<int32_t>(link.position + (link.is_leaf ? 0 : forest.leaves));
    };
    std::vector<int32_t> features(forest.leaves);
    std::vector<double> thresholds(forest.leaves);
    std::vector<int32_t> outcomes(forest.leaves,
                                  forest.branches.empty() ? 0 : forest.branches[0].outcomes);
    std::vector<int32_t> children;
    for (int32_t leaf = 0; leaf < forest.leaves; ++leaf) children.insert(children.end(), 2, leaf);
    for (const Forest::Branch& branch : forest.branches) {
      features.push_back(static_cast<int32_t>(branch.feature));
      thresholds.push_back(branch.threshold);
      outcomes.push_back(branch.outcomes);
      children.insert(children.end(), {number_of(branch.otherwise), number_of(branch.then)});
    }
    const int64_t needed = std::ranges::max(features) + int64_t{1};
    node.facts.require(x.shape[1] - needed,
                       {"its input has {} features, but it takes {}", {x.shape[1], needed}});
    std::vector<int32_t> roots(forest.roots.size());
    std::ranges::transform(forest.roots, roots.begin(), number_of);
    roots_ = list_tensor(node, roots);
    features_ = list_tensor(node, features);
    thresholds_ = real_tensor(node, thresholds, x.type);
    children_ = list_tensor(node, children);
    outcomes_ = list_tensor(node, outcomes);
    if (std::ranges::min(outcomes) == std::ranges::max(outcomes)) same_outcomes_ = outcomes[0];
  }

  /// [trees, rows] if `row_axis` is 1, and [rows, trees] if it is 0. Vectors run along the last.
  Tensor leaves(const Tensor& x, int row_axis, int64_t depth) const {
    const Shape shape = with({roots_.shape[0], roots_.shape[0]}, row_axis, x.shape[0]);
    const Tensor nodes = node_.builder.view(
        roots_, shape, [&](const Indices& i) { return Indices{i[1 - row_axis]}; });
    return repeat(node_.builder, depth, {nodes}, [&](const Expr&, const Tensors& carried) {
      return Iteration{{descend(x, row_axis, carried[0])}};
    })[0];
  }

 private:
  Scalar goes_to_then(const Scalar& value, const Scalar& at) const {
    const Scalar threshold = look_up(thresholds_, {}, at);
    if (same_outcomes_ == (Forest::is_less | Forest::is_equal)) return less_equal(value, threshold);
    if (same_outcomes_ == Forest::is_less) return less(value, threshold);
    const auto bit = [&](const Scalar& holds, int outcome, const Scalar& otherwise) {
      return select(holds, number(at, outcome), otherwise);
    };
    const Scalar outcome =
        bit(less(value, threshold), Forest::is_less,
            bit(equal(value, threshold), Forest::is_equal,
                bit(is_nan(value), Forest::is_missing, number(at, Forest::is_greater))));
    const Scalar wanted =
        same_outcomes_ >= 0 ? number(at, same_outcomes_) : look_up(outcomes_, {}, at);
    return cast(DType::boolean, both(outcome, wanted));
  }

  /// Takes every walk one level down.
  Tensor descend(const Tensor& x, int row_axis, const Tensor& nodes) const {
    return node_.builder.compute(nodes.shape, [&](const Indices& i) {
      const Scalar at = nodes.at(i);
      const Scalar value = look_up(x, {i[row_axis]}, look_up(features_, {}, at));
      return look_up(children_, {}, at + at + cast(DType::i32, goes_to_then(value, at)));
    });
  }

  Node& node_;
  Tensor roots_;
  Tensor features_;
  Tensor thresholds_;
  Tensor children_;
  Tensor outcomes_;
  int same_outcomes_ = -1;  ///< If all branches have the same.
};

}  // namespace

Tensor combine_leaves(Node& node, const Forest& forest, const Tensor& x, Reducer reducer) {
  verify(forest);
  const int64_t depth = depth_of(forest);
  const Walker walker(node, forest, x);
  const double absent = reducer == Reducer::sum   ? 0
                        : reducer == Reducer::min ? INFINITY
                                                  : -INFINITY;
  std::vector<double> table(forest.leaves * forest.targets, absent);
  for (const Forest::Weight& weight : forest.weights) {
    double& entry = table[weight.leaf * forest.targets + weight.target];
    entry = reducer == Reducer::sum   ? entry + weight.value
            : reducer == Reducer::min ? std::min(entry, weight.value)
                                      : std::max(entry, weight.value);
  }
  const Tensor weights =
      node.builder.reshape(real_tensor(node, table, x.type), {forest.leaves, forest.targets});
  const auto combined = [&](const Tensor& rows, int row_axis) {
    const Tensor leaves = walker.leaves(rows, row_axis, depth);
    return node.builder.reduce(
        {rows.shape[0], forest.targets}, reducer, {std::ssize(forest.roots)},
        [&](const Indices& i, const Indices& r) {
          return look_up(weights, {}, leaves.at(with({r[0], r[0]}, row_axis, i[0])), {i[1]});
        });
  };
  // Many rows go through one tree together, so that its nodes stay in the cache.
  const Expr& count = x.shape[0];
  const auto add_block = [&](const Expr& block, const Tensors& carried) {
    const Expr start = block * rows_a_block;
    const Expr length = node.builder.name_size(sym::min(count - start, rows_a_block), any_size);
    return Iteration{{node.builder.insert(
        carried[0], combined(narrow(node, x, 0, start, length), 1), {start, 0})}};
  };
  const auto in_blocks = [&] {
    return repeat(node.builder, sym::ceil_div(count, rows_a_block),
                  {node.builder.alloc(x.type, {count, forest.targets})}, add_block);
  };
  Tensor totals = branch(node.builder, count - many_rows, in_blocks,
                         [&] { return Tensors{combined(x, 0)}; })[0];
  if (reducer == Reducer::sum) return totals;
  return map(node, totals, [&](const Scalar& total) {
    return select(equal(total, number(total, absent)), number(total, 0), total);
  });
}

}  // namespace anyshape::onnx
