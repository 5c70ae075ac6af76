#include "onnx/operators/ml/forest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "onnx/control/control_flow.h"

namespace anyshape::onnx {
namespace {

constexpr int64_t many_rows = 32;
constexpr int levels_a_step = 2;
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

/// For each tree, the most branches on any path.
std::vector<int64_t> depths_of(const Forest& forest) {
  std::vector<int64_t> parents(forest.branches.size());
  for (const Forest::Branch& branch : forest.branches) {
    for (const Forest::Link& link : {branch.then, branch.otherwise}) {
      if (!link.is_leaf) ++parents[link.position];
    }
  }
  std::vector<int64_t> parents_first;
  for (int64_t i = 0; i < std::ssize(parents); ++i) {
    if (parents[i] == 0) parents_first.push_back(i);
  }
  for (size_t next = 0; next < parents_first.size(); ++next) {
    const Forest::Branch& branch = forest.branches[parents_first[next]];
    for (const Forest::Link& link : {branch.then, branch.otherwise}) {
      if (!link.is_leaf && --parents[link.position] == 0) parents_first.push_back(link.position);
    }
  }
  if (parents_first.size() < parents.size()) invalid("its trees have a cycle");
  std::vector<int64_t> heights(parents.size());
  const auto height = [&](const Forest::Link& link) {
    return link.is_leaf ? 0 : heights[link.position];
  };
  for (size_t left = parents_first.size(); left-- > 0;) {
    const Forest::Branch& branch = forest.branches[parents_first[left]];
    heights[parents_first[left]] = 1 + std::max(height(branch.then), height(branch.otherwise));
  }
  std::vector<int64_t> depths(forest.roots.size());
  std::ranges::transform(forest.roots, depths.begin(), height);
  return depths;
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
    std::vector<double> thresholds(forest.leaves);
    std::vector<int32_t> outcomes(forest.leaves,
                                  forest.branches.empty() ? 0 : forest.branches[0].outcomes);
    std::vector<int32_t> records;
    int64_t needed = 1;
    for (int32_t leaf = 0; leaf < forest.leaves; ++leaf)
      records.insert(records.end(), {leaf, leaf, 0, 0});
    for (const Forest::Branch& branch : forest.branches) {
      needed = std::max(needed, branch.feature + 1);
      thresholds.push_back(branch.threshold);
      outcomes.push_back(branch.outcomes);
      records.insert(records.end(), {number_of(branch.otherwise), number_of(branch.then),
                                     static_cast<int32_t>(branch.feature),
                                     std::bit_cast<int32_t>(static_cast<float>(branch.threshold))});
    }
    node.facts.require(x.shape[1] - needed,
                       {"its input has {} features, but it takes {}", {x.shape[1], needed}});
    const std::vector<int64_t> depths = depths_of(forest);
    std::vector<int32_t> order(depths.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int32_t tree) { return depths[tree]; });
    std::vector<int32_t> roots;
    std::vector<int32_t> places(order.size());
    for (const int32_t tree : order) {
      places[tree] = static_cast<int32_t>(roots.size());
      roots.push_back(number_of(forest.roots[tree]));
      ++trees_by_steps_[(depths[tree] + levels_a_step - 1) / levels_a_step];
    }
    roots_ = list_tensor(node, roots);
    places_ = list_tensor(node, places);
    records_ = node.builder.reshape(list_tensor(node, records), {std::ssize(outcomes), 4});
    double_thresholds_ = list_tensor(node, thresholds);
    outcomes_ = list_tensor(node, outcomes);
    if (std::ranges::min(outcomes) == std::ranges::max(outcomes)) same_outcomes_ = outcomes[0];
  }

  /// The leaf that a row reaches in a tree. The walks lie as [trees, rows] if `row_axis` is 1, and
  /// as [rows, trees] if it is 0.
  std::function<Scalar(const Expr& row, const Expr& tree)> leaves(const Tensor& x,
                                                                  int row_axis) const {
    const int tree_axis = 1 - row_axis;
    const Shape shape = with({roots_.shape[0], roots_.shape[0]}, row_axis, x.shape[0]);
    const Tensor starts =
        node_.builder.view(roots_, shape, [&](const Indices& i) { return Indices{i[tree_axis]}; });
    const auto take_step = [&](const Expr& step, const Tensors& carried) {
      Expr deeper;
      for (const auto& [steps, trees] : trees_by_steps_)
        deeper += sym::select(steps - 1 - step, trees, 0);
      const Tensor walks =
          narrow(node_, carried[0], tree_axis, 0, node_.builder.name_size(deeper, any_size));
      return Iteration{{node_.builder.insert(carried[0], descend(x, row_axis, walks), {0, 0})}};
    };
    const Tensor ends =
        repeat(node_.builder, trees_by_steps_.rbegin()->first, {starts}, take_step)[0];
    return [=, this](const Expr& row, const Expr& tree) {
      const Scalar place = places_.at({tree});
      return row_axis == 0 ? look_up(ends, {row}, place) : look_up(ends, {}, place, {row});
    };
  }

 private:
  Scalar goes_to_then(const Scalar& value, const Scalar& at) const {
    const Scalar threshold = value->type == DType::f64
                                 ? look_up(double_thresholds_, {}, at)
                                 : tensor::bitcast(DType::f32, look_up(records_, {}, at, {3}));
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

  Tensor descend(const Tensor& x, int row_axis, const Tensor& nodes) const {
    return node_.builder.compute(nodes.shape, [&](const Indices& i) {
      Scalar at = nodes.at(i);
      for (int level = 0; level < levels_a_step; ++level) {
        const Scalar value = look_up(x, {i[row_axis]}, look_up(records_, {}, at, {2}));
        at = tensor::indirect_load(
            records_.value, DType::i32, {tensor::data_index(0), tensor::data_index(1)},
            {cast(DType::i64, at), cast(DType::i64, goes_to_then(value, at))});
      }
      return at;
    });
  }

  Node& node_;
  Tensor roots_;   ///< The deepest trees come first, so those that a step has to walk lie together.
  Tensor places_;  ///< Of each tree in that order.
  std::map<int64_t, int64_t> trees_by_steps_;
  /// For each node, in one cache line: its two children, its feature and its threshold as a float.
  Tensor records_;
  Tensor double_thresholds_;
  Tensor outcomes_;
  int same_outcomes_ = -1;  ///< If all branches have the same.
};

}  // namespace

Tensor combine_leaves(Node& node, const Forest& forest, const Tensor& x, Reducer reducer) {
  verify(forest);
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
    const auto leaf = walker.leaves(rows, row_axis);
    return node.builder.reduce({rows.shape[0], forest.targets}, reducer, {std::ssize(forest.roots)},
                               [&](const Indices& i, const Indices& r) {
                                 return look_up(weights, {}, leaf(i[0], r[0]), {i[1]});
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
