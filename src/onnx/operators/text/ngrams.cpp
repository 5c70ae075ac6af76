// TfIdfVectorizer. Its pool becomes a trie, which a host routine walks.

#include <algorithm>
#include <array>
#include <map>

#include "onnx/operators/math/cast.h"

namespace anyshape::onnx {
namespace {

/// As module/host_routines.h describes it. The n-grams of each length lie together in `pool`.
Tensor trie_of(Node& node, const std::vector<int64_t>& pool, const std::vector<int64_t>& columns) {
  std::vector<int64_t> starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts))
    invalid("its ngram_counts do not fit its pool");
  std::map<std::array<int64_t, 2>, std::array<int64_t, 2>> edges;
  auto column = columns.begin();
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0) {
      invalid("its pool ends within an n-gram of length {}", length);
    }
    for (int64_t next = starts[length - 1]; next < starts[length];) {
      std::array<int64_t, 2>* target = nullptr;
      for (int64_t item = 0; item < length; ++item) {
        const std::array fresh{std::ssize(edges) + 1, int64_t{-1}};
        const std::array from{target == nullptr ? 0 : (*target)[0], pool[next++]};
        target = &edges.try_emplace(from, fresh).first->second;
      }
      if (column == columns.end()) invalid("it has more n-grams than ngram_indexes");
      (*target)[1] = *column++;
    }
  }
  std::vector<int64_t> rows;
  for (const auto& [from, to] : edges) rows.insert(rows.end(), {from[0], from[1], to[0], to[1]});
  return list_tensor(node, rows);
}

void tf_idf_vectorizer(Node& node) {
  std::vector<int64_t> pool = node.integers("pool_int64s");
  for (const std::string_view text : node.texts("pool_strings")) pool.push_back(node.intern(text));
  const Tensor given = node.input(0);
  const bool has_strings = !node.texts("pool_strings").empty();
  if (has_strings ? given.type != DType::string : !is_signed_integer(given.type)) {
    invalid("its input is {}, which its pool is not", onnx_name(given.type));
  }
  if (given.rank() > 2) invalid("its input has rank {}, not 1 or 2", given.rank());
  const std::vector<int64_t> columns = node.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) >= INT32_MAX) {
    invalid("its ngram_indexes must be positions in its result");
  }
  const Shape rows = part(given.shape, 0, std::max(given.rank() - 1, 0));
  const Expr width = std::ranges::max(columns) + 1;
  const Tensor counts = node.builder.host_call(
      module::HostRoutine::count_ngrams,
      {has_strings ? given : cast_tensor(node, given, DType::i64), trie_of(node, pool, columns)},
      {sym::product(rows), node.integer("min_gram_length"), node.integer("max_gram_length"),
       node.integer("max_skip_count")},
      DType::f32, join(rows, {width}));

  const std::string_view mode = node.text("mode");
  const std::vector<float> listed = node.reals("weights");
  if (mode == "TF") return node.produce(counts);
  if (mode != "IDF" && mode != "TFIDF") invalid("its mode '{}' is unknown", mode);
  if (!listed.empty() && listed.size() != columns.size()) {
    invalid("it has {} weights for {} n-grams", listed.size(), columns.size());
  }
  // They are listed in the order of the pool.
  std::vector<float> weights(listed.empty() ? 1 : width.offset(), 1);
  for (size_t i = 0; i < listed.size(); ++i) weights[columns[i]] = listed[i];
  node.produce(map(node, {counts, list_tensor(node, weights)}, [&](const Scalars& x) {
    return (mode == "IDF" ? minimum(x[0], number(x[0], 1)) : x[0]) * x[1];
  }));
}

}  // namespace

Operators ngram_operators() { return {{"TfIdfVectorizer", tf_idf_vectorizer}}; }

}  // namespace anyshape::onnx
