#include "tiles/x86/excess.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/align.h"
#include "target/tuning/selection.h"
#include "tiles/byte_weights.h"
#include "tiles/words.h"

namespace anyshape::tiles::x86 {

using tensor::Scalar;
using tensor::ScalarOp;

namespace {

// 255 × 128 fits 16 bits, and 255 × 129 does not.
constexpr int most_in_pair = 128;

int excess_of(int first, int second) {
  return second -
         std::clamp(second, -most_in_pair - std::min(first, 0), most_in_pair - std::max(first, 0));
}

struct ExtraIndex {
  int64_t k = 0;
  std::vector<int8_t> weights;
};

bool can_pair(const ExtraIndex& a, const ExtraIndex& b) {
  return std::ranges::equal(a.weights, b.weights,
                            [](int first, int second) { return excess_of(first, second) == 0; });
}

Excess in_words(const std::vector<ExtraIndex>& extra, int64_t columns) {
  const int64_t words = align_up(std::ssize(extra), tuning::extra_k_index_multiple) / 4;
  std::vector<int32_t> k_indices(4 * words);
  std::vector<std::byte> weights(4 * words * columns);
  for (int64_t i = 0; i < std::ssize(extra); ++i) {
    k_indices[i % 4 * words + i / 4] = static_cast<int32_t>(extra[i].k);
    for (int64_t column = 0; column < std::ssize(extra[i].weights); ++column) {
      weights[(i / 4 * columns + column) * 4 + i % 4] =
          static_cast<std::byte>(extra[i].weights[column]);
    }
  }
  return {
      {DType::i32, {4, words}, Bytes::copy(k_indices.data(), k_indices.size() * sizeof(int32_t))},
      {DType::i32, {words, columns}, Bytes::own(std::move(weights))}};
}

}  // namespace

Scalar without_excess(const Scalar& first, const Scalar& second) {
  const Scalar least =
      word_constant(-most_in_pair) - tensor::apply(ScalarOp::min, {first, word_constant(0)});
  const Scalar most =
      word_constant(most_in_pair) - tensor::apply(ScalarOp::max, {first, word_constant(0)});
  return tensor::apply(ScalarOp::min, {tensor::apply(ScalarOp::max, {second, least}), most});
}

std::optional<Excess> find_excess(const tensor::Function& function, const Scalar& weight,
                                  const sym::Expr& k, const sym::Expr& column) {
  const auto matrix = find_byte_weights(function, weight, std::array{k, column});
  if (!matrix) return std::nullopt;
  const int64_t depth = k.range().max + 1;
  const int64_t columns = column.range().max + 1;
  const int64_t words = (depth + 3) / 4;
  std::vector<ExtraIndex> extra;
  ExtraIndex next{.weights = std::vector<int8_t>(columns)};
  for (next.k = words; next.k < depth; ++next.k) {
    // The second weights of the pairs are those in the second and the last quarter of K.
    if (next.k / words % 2 == 0) continue;
    bool exceeds = false;
    for (int64_t across = 0; across < columns; ++across) {
      const int excess = excess_of(matrix->at(std::array{next.k - words, across}),
                                   matrix->at(std::array{next.k, across}));
      next.weights[across] = static_cast<int8_t>(excess);
      exceeds = exceeds || excess != 0;
    }
    if (!exceeds) continue;
    // The extra K indices are paired too, so one of zeros goes between two that could saturate.
    if (extra.size() % 2 == 1 && !can_pair(extra.back(), next)) extra.emplace_back();
    extra.push_back(next);
    if (align_up(std::ssize(extra), tuning::extra_k_index_multiple) *
            tuning::k_indices_per_extra_index >
        depth) {
      return std::nullopt;
    }
  }
  return in_words(extra, columns);
}

}  // namespace anyshape::tiles::x86
