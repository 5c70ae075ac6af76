#include "graph/quantize/excess.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/align.h"
#include "tensor/arithmetic.h"

namespace anyshape::graph {

using tensor::Scalar;
using tensor::ScalarOp;

namespace {

constexpr int most_in_pair = 128;
// Byte products are about 1.3 times as quick as the next best, so there may be one further step for
// this many.
constexpr int64_t steps_for_each = 6;
// So that products of one shape mostly share a kernel.
constexpr int64_t steps_at_a_time = 16;

int excess_of(int first, int second) {
  return second -
         std::clamp(second, -most_in_pair - std::min(first, 0), most_in_pair - std::max(first, 0));
}

/// A matrix of codes, read from the bytes of a constant.
struct Codes {
  const std::byte* first = nullptr;
  int64_t step_stride = 0;
  int64_t column_stride = 0;
  std::array<int8_t, 256> of_byte{};

  int at(int64_t step, int64_t column) const {
    return of_byte[std::to_integer<size_t>(first[step * step_stride + column * column_stride])];
  }
};

std::optional<Codes> find_codes(const tensor::Function& function, const Scalar& code,
                                const sym::Expr& step, const sym::Expr& column) {
  const std::vector<Scalar> loads = tensor::loads_in(code);
  if (loads.size() != 1 || !loads[0]->guards.empty()) return std::nullopt;
  const tensor::Op& source = function[loads[0]->source];
  if (source.kind != tensor::OpKind::constant || size_of(source.type) != 1) return std::nullopt;
  const sym::Expr position =
      tensor::linear_index(loads[0]->indices, tensor::row_major_strides(source.shape));
  const auto at = [&](int64_t row, int64_t across) {
    return sym::substitute(position, {{step.name(), row}, {column.name(), across}}).offset();
  };
  Codes codes{source.data.data + at(0, 0), at(1, 0) - at(0, 0), at(0, 1) - at(0, 0)};
  if (position != step * codes.step_stride + column * codes.column_stride + at(0, 0)) {
    return std::nullopt;
  }
  for (size_t byte = 0; byte < codes.of_byte.size(); ++byte) {
    const Scalar value = tensor::rewrite(code, [&](tensor::ScalarNode node) {
      return node.op == ScalarOp::load ? tensor::constant_bits(node.type, byte)
                                       : tensor::make(std::move(node));
    });
    if (value->op != ScalarOp::constant) return std::nullopt;
    codes.of_byte[byte] = static_cast<int8_t>(tensor::to_integer(value->type, value->bits));
  }
  return codes;
}

struct FurtherStep {
  int64_t step = 0;
  std::vector<int8_t> weights;
};

bool can_pair(const FurtherStep& a, const FurtherStep& b) {
  return std::ranges::equal(a.weights, b.weights,
                            [](int first, int second) { return excess_of(first, second) == 0; });
}

Excess in_words(const std::vector<FurtherStep>& further, int64_t columns) {
  const int64_t words = align_up(std::ssize(further), steps_at_a_time) / 4;
  std::vector<int32_t> steps(4 * words);
  std::vector<std::byte> weights(4 * words * columns);
  for (int64_t i = 0; i < std::ssize(further); ++i) {
    steps[i % 4 * words + i / 4] = static_cast<int32_t>(further[i].step);
    for (int64_t column = 0; column < std::ssize(further[i].weights); ++column) {
      weights[(i / 4 * columns + column) * 4 + i % 4] =
          static_cast<std::byte>(further[i].weights[column]);
    }
  }
  return {{DType::i32, {4, words}, Bytes::copy(steps.data(), steps.size() * sizeof(int32_t))},
          {DType::i32, {words, columns}, Bytes::own(std::move(weights))}};
}

}  // namespace

Scalar without_excess(const Scalar& first, const Scalar& second) {
  const auto integer = [](int value) { return tensor::integer_constant(DType::i32, value); };
  const Scalar least = integer(-most_in_pair) - tensor::apply(ScalarOp::min, {first, integer(0)});
  const Scalar most = integer(most_in_pair) - tensor::apply(ScalarOp::max, {first, integer(0)});
  return tensor::apply(ScalarOp::min, {tensor::apply(ScalarOp::max, {second, least}), most});
}

std::optional<Excess> find_excess(const tensor::Function& function, const Scalar& code,
                                  const sym::Expr& step, const sym::Expr& column) {
  const auto codes = find_codes(function, code, step, column);
  if (!codes) return std::nullopt;
  const int64_t depth = step.range().max + 1;
  const int64_t columns = column.range().max + 1;
  const int64_t words = (depth + 3) / 4;
  std::vector<FurtherStep> further;
  FurtherStep next{.weights = std::vector<int8_t>(columns)};
  for (next.step = words; next.step < depth; ++next.step) {
    if (next.step / words % 2 == 0) continue;
    bool exceeds = false;
    for (int64_t across = 0; across < columns; ++across) {
      const int excess =
          excess_of(codes->at(next.step - words, across), codes->at(next.step, across));
      next.weights[across] = static_cast<int8_t>(excess);
      exceeds = exceeds || excess != 0;
    }
    if (!exceeds) continue;
    // The further steps are paired too.
    if (further.size() % 2 == 1 && !can_pair(further.back(), next)) further.emplace_back();
    further.push_back(next);
    if (align_up(std::ssize(further), steps_at_a_time) * steps_for_each > depth)
      return std::nullopt;
  }
  return in_words(further, columns);
}

}  // namespace anyshape::graph
