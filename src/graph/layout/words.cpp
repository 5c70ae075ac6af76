#include "graph/layout/words.h"

#include <algorithm>

#include "base/narrow.h"
#include "graph/analysis/access.h"
#include "tensor/patterns.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"
#include "tiles/words.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::Value;

namespace {

// Where the first element of the word lies in the only operand of `op`, if its body is a word of
// elements that follow each other there.
std::optional<sym::Expr> position_of_word(const Function& function, const Op& op) {
  const Op& source = function[op.operands[0]];
  const std::vector<Scalar> loads = tensor::loads_in(op.body);
  if (is_real(source.type) || std::ssize(loads) * size_of(source.type) != size_of(op.type))
    return std::nullopt;
  const auto position = [&](const Scalar& load) {
    return tensor::linear_index(load->indices, tensor::strides_of(source));
  };
  std::vector<Scalar> parts;
  for (const Scalar& load : loads) {
    if (!is_plain_load(load) || position(load) != position(loads[0]) + std::ssize(parts))
      return std::nullopt;
    parts.push_back(tensor::cast(DType::i32, load));
  }
  const bool is_word =
      parts.size() > 1 && tensor::same(op.body, tiles::word_of(parts, 8 * size_of(source.type)));
  return is_word ? std::optional(position(loads[0])) : std::nullopt;
}

// The strides, in words, at which `op` finds its results in its operand.
std::optional<tensor::Shape> word_strides(const Function& function, const Op& op) {
  const auto position = position_of_word(function, op);
  if (!position) return std::nullopt;
  const int64_t count = size_of(op.type) / size_of(function[op.operands[0]].type);
  tensor::Shape strides(op.rank());
  for (const int axis : long_axes(op.shape)) {
    const auto stride = sym::stride_of(*position, tensor::output_axis_name(axis));
    const auto words = stride ? sym::exact_div(*stride, count) : std::nullopt;
    if (!words) return std::nullopt;
    strides[axis] = *words;
  }
  const bool is_linear =
      tensor::linear_index(tensor::output_axes(op.shape), strides) * count == *position;
  return is_linear ? std::optional(strides) : std::nullopt;
}

}  // namespace

void alias_words(Function& function) {
  tensor::rewrite_regions(function, alias_words);
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);
  const auto is_part = [&](Value value) {
    return std::ranges::any_of(uses[value].users,
                               [&](Value user) { return function[user].kind == OpKind::concat; });
  };
  for (Value value = 0; value < function.size(); ++value) {
    Op& op = function[value];
    // Words that select has packed have a vector axis.
    if (!is_elementwise(op) || op.type != DType::i32 || op.vector_axis < 0 ||
        op.operands.size() != 1 || is_part(value))
      continue;
    // Only what starts a buffer is sure to be aligned for words.
    const Value source = op.operands[0];
    if (function[source].kind != OpKind::compute || is_part(source)) continue;
    if (auto strides = word_strides(function, op)) {
      op.kind = OpKind::alias;
      op.strides = std::move(strides);
      op.body = nullptr;
      op.vector_axis = -1;
    }
  }
}

}  // namespace anyshape::graph
