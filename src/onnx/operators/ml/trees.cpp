// The three operators of tree ensembles, whose attributes become a Forest.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "onnx/operators/math/cast.h"
#include "onnx/operators/ml/forest.h"
#include "onnx/operators/ml/scores.h"
#include "onnx/operators/registry.h"
#include "tensor/arithmetic.h"

namespace anyshape::onnx {
namespace {

// Each list is in the order of TreeEnsemble's numbers.
constexpr auto mode_names = std::to_array<std::string_view>(
    {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
constexpr auto mode_outcomes =
    std::to_array<int>({Forest::is_less | Forest::is_equal, Forest::is_less,
                        Forest::is_greater | Forest::is_equal, Forest::is_greater, Forest::is_equal,
                        Forest::is_less | Forest::is_greater | Forest::is_missing});
constexpr int member_mode = 6;
constexpr auto aggregate_names = std::to_array<std::string_view>({"AVERAGE", "SUM", "MIN", "MAX"});
constexpr auto transform_names =
    std::to_array<std::string_view>({"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});

template <typename List>
auto entry(const List& list, int64_t position, std::string_view name) {
  if (position < 0 || position >= std::ssize(list)) invalid("its {} is unknown", name);
  return list.at(position);
}

std::vector<double> numbers_of_tensor(Node& node, std::string_view name) {
  if (!node.has(name)) return {};
  const Array array = node.array(name);
  const size_t size = size_of(array.type);
  std::vector<double> numbers;
  for (size_t offset = 0; offset < array.bytes.size; offset += size) {
    uint64_t bits = 0;
    std::memcpy(&bits, array.bytes.data + offset, size);
    numbers.push_back(tensor::to_double(
        DType::f64, cast(DType::f64, tensor::constant_bits(array.type, bits))->bits));
  }
  return numbers;
}

/// A list of floats, or the tensor that may stand for it.
std::vector<double> numbers(Node& node, const std::string& name) {
  const std::vector<float> listed = node.reals(name);
  const std::vector<double> wide = numbers_of_tensor(node, name + "_as_tensor");
  return wide.empty() ? std::vector<double>(listed.begin(), listed.end()) : wide;
}

template <typename List>
List of_length(List list, size_t length, std::string_view name) {
  if (list.size() != length) invalid("it has {} {}, but needs {}", list.size(), name, length);
  return list;
}

std::vector<int64_t> integers(Node& node, const std::string& name, size_t length) {
  return of_length(node.integers(name), length, name);
}

/// For each of `count` nodes, the outcome that it adds for a NaN.
std::vector<int> missing_outcomes(Node& node, size_t count) {
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  std::vector<int> outcomes;
  for (const int64_t flag : node.integers("nodes_missing_value_tracks_true"))
    outcomes.push_back(flag != 0 ? Forest::is_missing : 0);
  outcomes.resize(count);
  return outcomes;
}

/// From the attributes that list nodes by their trees. `prefix` starts the names of the leaves'.
Forest read_listed_forest(Node& node, const std::string& prefix, int64_t targets) {
  const std::vector<std::string_view> modes = node.texts("nodes_modes");
  const size_t count = modes.size();
  const std::vector<int64_t> trees = integers(node, "nodes_treeids", count);
  const std::vector<int64_t> ids = integers(node, "nodes_nodeids", count);
  Forest forest{.targets = targets};
  std::map<std::pair<int64_t, int64_t>, Forest::Link> links;
  int64_t branches = 0;
  for (size_t i = 0; i < count; ++i) {
    const bool is_leaf = modes[i] == "LEAF";
    const Forest::Link link{is_leaf, (is_leaf ? forest.leaves : branches)++};
    if (!links.emplace(std::pair(trees[i], ids[i]), link).second)
      invalid("its tree {} has node {} twice", trees[i], ids[i]);
    if (i == 0 || trees[i] != trees[i - 1]) forest.roots.push_back(link);
  }
  const auto find = [&](int64_t tree, int64_t id) {
    const auto found = links.find({tree, id});
    if (found == links.end()) invalid("its tree {} has no node {}", tree, id);
    return found->second;
  };

  const std::vector<int64_t> features = integers(node, "nodes_featureids", count);
  const std::vector<double> thresholds =
      of_length(numbers(node, "nodes_values"), count, "nodes_values");
  const std::vector<int64_t> then = integers(node, "nodes_truenodeids", count);
  const std::vector<int64_t> otherwise = integers(node, "nodes_falsenodeids", count);
  const std::vector<int> missing = missing_outcomes(node, count);
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const int outcomes =
        entry(mode_outcomes, std::ranges::find(mode_names, modes[i]) - mode_names.begin(),
              "mode of a node");
    forest.branches.push_back({features[i], thresholds[i], outcomes | missing[i],
                               find(trees[i], then[i]), find(trees[i], otherwise[i])});
  }

  const std::vector<double> weights = numbers(node, prefix + "_weights");
  const std::vector<int64_t> of_trees = integers(node, prefix + "_treeids", weights.size());
  const std::vector<int64_t> of_nodes = integers(node, prefix + "_nodeids", weights.size());
  const std::vector<int64_t> of_targets = integers(node, prefix + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    // Old converters gave branches weights too, which nothing reads.
    const Forest::Link link = find(of_trees[i], of_nodes[i]);
    if (link.is_leaf) forest.weights.push_back({link.position, of_targets[i], weights[i]});
  }
  return forest;
}

/// From TreeEnsemble's attributes. A test for membership becomes a chain of tests for equality.
Forest read_linked_forest(Node& node) {
  const std::vector<double> modes = numbers_of_tensor(node, "nodes_modes");
  const size_t count = modes.size();
  const auto links = [&](const std::string& side) {
    const std::vector<int64_t> are_leaves = integers(node, "nodes_" + side + "leafs", count);
    std::vector<Forest::Link> list;
    for (const int64_t id : integers(node, "nodes_" + side + "nodeids", count))
      list.push_back({are_leaves[list.size()] != 0, id});
    return list;
  };
  const std::vector<Forest::Link> then = links("true");
  const std::vector<Forest::Link> otherwise = links("false");
  const std::vector<int64_t> features = integers(node, "nodes_featureids", count);
  const std::vector<double> thresholds =
      of_length(numbers_of_tensor(node, "nodes_splits"), count, "nodes_splits");
  const std::vector<int> missing = missing_outcomes(node, count);
  const std::vector<double> members = numbers_of_tensor(node, "membership_values");
  auto member = members.begin();

  Forest forest{.branches = std::vector<Forest::Branch>(count),
                .targets = node.integer("n_targets")};
  for (size_t i = 0; i < count; ++i) {
    const bool is_set = modes[i] == member_mode;
    const int outcomes =
        is_set ? 0
               : entry(mode_outcomes,
                       std::isfinite(modes[i]) ? std::lround(std::min(modes[i], 99.0)) : -1,
                       "mode of a node");
    forest.branches[i] = {features[i], thresholds[i], outcomes | missing[i], then[i], otherwise[i]};
    if (!is_set) continue;
    // A NaN ends each set.
    for (; member != members.end() && !std::isnan(*member); ++member) {
      forest.branches.push_back(
          {features[i], *member, Forest::is_equal, then[i], forest.branches[i].otherwise});
      forest.branches[i].otherwise = {false, std::ssize(forest.branches) - 1};
    }
    if (member != members.end()) ++member;
  }
  for (const int64_t root : node.integers("tree_roots")) forest.roots.push_back({false, root});
  const std::vector<double> weights = numbers_of_tensor(node, "leaf_weights");
  for (const int64_t target : integers(node, "leaf_targetids", weights.size())) {
    forest.weights.push_back({forest.leaves, target, weights[forest.leaves]});
    ++forest.leaves;
  }
  return forest;
}

Tensor aggregate(Node& node, const Forest& forest, std::string_view function) {
  const Tensor x = feature_rows(node, node.input(0).type == DType::f64 ? DType::f64 : DType::f32);
  if (function == "MIN" || function == "MAX") {
    return combine_leaves(node, forest, x, function == "MIN" ? Reducer::min : Reducer::max);
  }
  if (function != "SUM" && function != "AVERAGE")
    invalid("its aggregate_function '{}' is unknown", function);
  Tensor sums = combine_leaves(node, forest, x, Reducer::sum);
  if (function == "SUM") return sums;
  return map(node, sums,
             [&](const Scalar& sum) { return sum / size_as(sum->type, std::ssize(forest.roots)); });
}

/// As float32.
Tensor with_base(Node& node, const Tensor& scores, const std::vector<double>& base) {
  if (base.empty()) return cast_tensor(node, scores, DType::f32);
  node.facts.require_equal(std::ssize(base), scores.shape[1],
                           {"it has {} base_values for {} scores"});
  Scalars elements;
  for (const double value : base) elements.push_back(tensor::constant(scores.type, value));
  const Tensor offsets = node.builder.from_elements(scores.type, {std::ssize(base)}, elements);
  return map(node, {scores, offsets},
             [](const Scalars& x) { return cast(DType::f32, x[0] + x[1]); });
}

void tree_ensemble(Node& node) {
  const Tensor scores = aggregate(
      node, read_linked_forest(node),
      entry(aggregate_names, node.integer("aggregate_function", 1), "aggregate_function"));
  node.produce(transform_scores(
      node, scores, entry(transform_names, node.integer("post_transform", 0), "post_transform")));
}

void tree_ensemble_regressor(Node& node) {
  const Forest forest = read_listed_forest(node, "target", node.integer("n_targets", 1));
  const Tensor scores = aggregate(node, forest, node.text("aggregate_function", "SUM"));
  node.produce(transform_scores(node, with_base(node, scores, numbers(node, "base_values")),
                                node.text("post_transform", "NONE")));
}

/// Votes often tie, and then the first class wins. The order of a sum must not decide instead.
Tensor with_exact_ties(Node& node, const Tensor& scores) {
  const Tensor best = node.builder.reduce(
      {scores.shape[0], 1}, Reducer::max, {scores.shape[1]},
      [&](const Indices& i, const Indices& r) { return scores.at({i[0], r[0]}); });
  return map(node, {scores, best}, [](const Scalars& x) {
    return minimum(x[0], x[1] - unary(ScalarOp::abs, x[1]) * number(x[1], 2e-6));
  });
}

void tree_ensemble_classifier(Node& node) {
  const Tensor labels = class_labels(node, "classlabels_int64s");
  Forest forest = read_listed_forest(node, "class", labels.shape[0].offset());
  std::vector<double> base = numbers(node, "base_values");
  const std::string_view transform = node.text("post_transform", "NONE");
  const auto has_first_target = [&](const Forest::Weight& weight) {
    return weight.target == forest.weights[0].target;
  };
  if (forest.targets != 2 || !std::ranges::all_of(forest.weights, has_first_target)) {
    const Tensor scores = with_base(node, aggregate(node, forest, "SUM"), base);
    node.produce(best_labels(node, with_exact_ties(node, scores), labels));
    return node.produce(transform_scores(node, scores, transform));
  }

  // Converters give a model of two classes only the score of the second: its probability, if that
  // needs no transform and no weight is negative, and else its margin.
  forest.targets = 1;
  for (Forest::Weight& weight : forest.weights) weight.target = 0;
  if (base.size() == 2) base.erase(base.begin());
  const bool is_probability =
      transform == "NONE" && std::ranges::all_of(forest.weights, [](const Forest::Weight& weight) {
        return weight.value >= 0;
      });
  const Tensor scores = with_base(node, aggregate(node, forest, "SUM"), base);
  node.produce(binary_labels(node, scores, is_probability ? 0.5 : 0, labels));
  node.produce(
      transform_scores(node, with_complement(node, scores, is_probability ? 1 : 0), transform));
}

}  // namespace

Operators tree_operators() {
  return {{"ai.onnx.ml.TreeEnsemble", tree_ensemble},
          {"ai.onnx.ml.TreeEnsembleClassifier", tree_ensemble_classifier},
          {"ai.onnx.ml.TreeEnsembleRegressor", tree_ensemble_regressor}};
}

}  // namespace anyshape::onnx
