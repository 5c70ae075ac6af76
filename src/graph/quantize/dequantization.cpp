#include "graph/quantize/dequantization.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/narrow.h"
#include "graph/analysis/access.h"
#include "sym/prove.h"
#include "tensor/arithmetic.h"

namespace anyshape::graph {

using sym::Range;
using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::ScalarNode;
using tensor::ScalarOp;

namespace {

constexpr int64_t largest_bound = 1 << 16;
// A constant is scanned for its range only up to this size, which takes in zero points but spares
// the time that weights would take.
constexpr size_t most_read_bytes = size_t{64} * 1024;
constexpr int most_written_nodes = 32;
constexpr int most_levels = 8;

Range range_of_type(DType type) {
  if (type == DType::boolean) return {0, 1};
  const bool is_signed = is_signed_integer(wide_type(type));
  const int64_t values = int64_t{1} << std::min(bit_width(type), 32);
  return is_signed ? Range{-values / 2, values / 2 - 1} : Range{0, values - 1};
}

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

Range range_of_bits(DType type, uint64_t bits) {
  const int64_t value = tensor::to_integer(type, bits);
  return {value, value};
}

std::optional<Range> range_at_level(const Function& function, const Scalar& value, int level);

std::optional<Range> range_of_source(const Function& function, const Op& source, int level) {
  if (source.kind == OpKind::reshape || source.kind == OpKind::view) {
    return range_of_source(function, function[source.operands[0]], level);
  }
  if (is_elementwise(source)) return range_at_level(function, source.body, level + 1);
  if (source.kind != OpKind::constant || source.data.size > most_read_bytes) return std::nullopt;
  std::optional<Range> range;
  const size_t size = size_of(source.type);
  for (size_t offset = 0; offset < source.data.size; offset += size) {
    uint64_t bits = 0;
    std::memcpy(&bits, source.data.data + offset, size);
    const Range element = range_of_bits(source.type, bits);
    range = hull(range.value_or(element), element);
  }
  return range;
}

// The range of `node` in unbounded integers. The caller checks that it fits the node's type.
std::optional<Range> exact_range(const Function& function, const ScalarNode& node, int level) {
  const auto operand = [&](int which) {
    return range_at_level(function, node.operands[which], level + 1);
  };
  switch (node.op) {
    case ScalarOp::constant:
      return range_of_bits(node.type, node.bits);
    case ScalarOp::load: {
      const auto range = range_of_source(function, function[node.source], level);
      if (!range || node.guards.empty()) return range;
      return hull(*range, range_of_bits(node.type, node.bits));
    }
    case ScalarOp::cast:
      return operand(0);
    case ScalarOp::bit_and: {
      const auto mask = operand(1);
      return mask && mask->min >= 0 ? std::optional(Range{0, mask->max}) : std::nullopt;
    }
    case ScalarOp::sub: {
      const auto a = operand(0);
      const auto b = a ? operand(1) : std::nullopt;
      if (!a || !b) return std::nullopt;
      return Range{a->min - b->max, a->max - b->min};
    }
    default:
      return std::nullopt;
  }
}

std::optional<Range> range_at_level(const Function& function, const Scalar& value, int level) {
  if (is_real(value->type) || value->type == DType::f8e8m0) return std::nullopt;
  const Range of_type = range_of_type(value->type);
  Range range =
      level < most_levels ? exact_range(function, *value, level).value_or(of_type) : of_type;
  if (range.min < of_type.min || range.max > of_type.max) range = of_type;
  if (range.min < -largest_bound || range.max > largest_bound) return std::nullopt;
  return range;
}

int64_t block_of(const sym::Expr& expr, std::string_view axis) {
  int64_t block = 0;
  for (const sym::Term& term : expr.terms()) {
    for (const sym::Atom& atom : term.factors) {
      if (atom->kind == sym::AtomKind::symbol) {
        if (atom->name == axis) return 1;
        continue;
      }
      const sym::Expr& dividend = atom->operands[0];
      if (atom->kind == sym::AtomKind::floor_div && dividend.is_symbol() &&
          dividend.name() == axis && atom->operands[1].is_constant()) {
        block = std::gcd(block, atom->operands[1].offset());
        continue;
      }
      for (const sym::Expr& operand : atom->operands) {
        block = std::gcd(block, block_of(operand, axis));
      }
    }
  }
  return block;
}

}  // namespace

Scalar written_out(const Function& function, Scalar element, std::string_view axis, int levels) {
  for (; levels > 0; --levels) {
    element = tensor::rewrite(element, [&](ScalarNode node) {
      Scalar result = tensor::make(std::move(node));
      if (result->op != ScalarOp::load || !result->guards.empty() || !result->operands.empty() ||
          block_along(result, axis) != 1) {
        return result;
      }
      const Op& source = function[result->source];
      const bool is_conversion = is_elementwise(source) && !checks_indices(source.body) &&
                                 count_nodes(source.body) <= most_written_nodes;
      return is_conversion ? compose(*result, source.body) : result;
    });
  }
  return element;
}

std::optional<Range> range_of(const Function& function, const Scalar& value) {
  return range_at_level(function, value, 0);
}

int64_t block_along(const Scalar& value, std::string_view axis) {
  int64_t block = 0;
  tensor::visit(value, [&](const Scalar& node) {
    for (const sym::Expr& index : node->indices) block = std::gcd(block, block_of(index, axis));
    for (const sym::Expr& guard : node->guards) block = std::gcd(block, block_of(guard, axis));
  });
  return block;
}

Scalar kept_inside(const Function& function, const Scalar& element, const sym::Expr& guard) {
  return tensor::rewrite(element, [&](ScalarNode node) {
    if (node.op != ScalarOp::load) return tensor::make(std::move(node));
    for (size_t axis = 0; axis < node.indices.size(); ++axis) {
      const sym::Expr& index = node.indices[axis];
      if (!sym::proves_nonnegative(index) ||
          sym::less(index, function[node.source].shape[axis]) != sym::Answer::yes) {
        node.guards.push_back(guard);
      }
    }
    return guard_fixed_indices(function, std::move(node));
  });
}

}  // namespace anyshape::graph
