#include "tensor/tile.h"

#include <algorithm>

#include "base/error.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::tensor {

using target::TileOperation;

namespace {

int row_of(const TileOperation& operation) {
  return static_cast<int>(&operation - target::tile_operations().data());
}

// Its loads are of source 0 for a, and of source 1 for b.
Scalar parse_reference(const TileOperation& operation) {
  sym::Lexer lexer(operation.reference);
  return parse_scalar(lexer, {}, [&] {
    const bool is_b = lexer.name() == "b";
    const DType element = is_b ? operation.b.type : operation.a.type;
    return LoadSource{is_b ? 1 : 0, takes_words(operation) ? operation.accumulator : element};
  });
}

// Element `index` of the `count` that lie side by side in `words`, as an i32 or an f32.
Scalar unpacked(std::span<const Scalar> words, DType type, int64_t index, int64_t count) {
  const int64_t per_word = count / std::ssize(words);
  const Scalar shift = integer_constant(DType::i32, index % per_word * 8 * size_of(type));
  const Scalar low = apply(ScalarOp::shift_right, {words[index / per_word], shift});
  if (type != DType::bf16) return cast(DType::i32, cast(type, low));
  return bitcast(DType::f32, apply(ScalarOp::shift_left, {low, integer_constant(DType::i32, 16)}));
}

const Scalar& reference_of(const TileOperation& operation) {
  static const std::vector<Scalar> bodies = [] {
    std::vector<Scalar> parsed;
    for (const TileOperation& row : target::tile_operations()) {
      parsed.push_back(parse_reference(row));
    }
    return parsed;
  }();
  return bodies.at(row_of(operation));
}

// Each load of `pattern` stands for the operand of its source's number.
bool matches(const Scalar& pattern, const Scalar& term, std::array<Scalar, 2>& operands) {
  if (pattern->type != term->type) return false;
  if (pattern->op == ScalarOp::load) {
    Scalar& operand = operands.at(pattern->source);
    if (!operand) operand = term;
    return same(operand, term);
  }
  if (pattern->op != term->op || pattern->bits != term->bits) return false;
  return std::ranges::equal(
      pattern->operands, term->operands,
      [&](const Scalar& part, const Scalar& own) { return matches(part, own, operands); });
}

}  // namespace

Scalar tile(const TileOperation& operation, std::vector<Scalar> operands) {
  if (!are_tile_operands(operation, operands)) {
    internal_error("tile operation '{}' has the wrong operands", operation.name);
  }
  return make({.op = ScalarOp::tile,
               .type = operation.accumulator,
               .operands = std::move(operands),
               .source = row_of(operation)});
}

Scalar reference_body(const TileOperation& operation, std::span<const Scalar> operands) {
  const int64_t words = operation.words;
  Scalar sum;
  for (int64_t first = 0; first < std::ssize(operands); first += 2 * words) {
    const Scalar term = rewrite(reference_of(operation), [&](ScalarNode node) {
      if (node.op != ScalarOp::load) return make(std::move(node));
      const auto own = operands.subspan(first + node.source * words, words);
      if (!takes_words(operation)) return own[0];
      return unpacked(own, (node.source == 0 ? operation.a : operation.b).type,
                      node.indices[0].offset(), operation.k);
    });
    sum = sum ? sum + term : term;
  }
  return sum;
}

bool are_tile_operands(const TileOperation& operation, std::span<const Scalar> operands) {
  return operation.packing == target::Packing::words && !operands.empty() &&
         std::ssize(operands) % (int64_t{2} * operation.words) == 0 &&
         std::ranges::all_of(operands, [](const Scalar& word) { return word->type == DType::i32; });
}

const TileOperation& tile_operation_of(const ScalarNode& node) {
  return target::tile_operations()[node.source];
}

int applications_of(const ScalarNode& node) {
  return static_cast<int>(node.operands.size()) / (2 * tile_operation_of(node).words);
}

std::optional<std::array<Scalar, 2>> match_reference(const TileOperation& operation,
                                                     const Scalar& term) {
  std::array<Scalar, 2> operands;
  if (operation.packing == target::Packing::words) return std::nullopt;
  if (!takes_words(operation)) {
    return matches(reference_of(operation), term, operands) ? std::optional(operands)
                                                            : std::nullopt;
  }
  if (term->op != ScalarOp::tile || term->operands.size() != 2) return std::nullopt;
  const TileOperation& named = tile_operation_of(*term);
  const bool is_alike = named.a.type == operation.a.type && named.b.type == operation.b.type &&
                        named.reference == operation.reference;
  return is_alike ? std::optional(std::array{term->operands[0], term->operands[1]}) : std::nullopt;
}

int count_applications(const TileOperation& operation, const Scalar& term) {
  if (operation.packing != target::Packing::words) return match_reference(operation, term) ? 1 : 0;
  int count = 0;
  visit(term, [&](const Scalar& node) {
    if (node->op == ScalarOp::tile && node->source == row_of(operation)) {
      count += applications_of(*node);
    }
  });
  return count;
}

const TileOperation* named_tile_operation(const Scalar& term) {
  const TileOperation* named = nullptr;
  visit(term, [&](const Scalar& node) {
    if (node->op == ScalarOp::tile) named = &tile_operation_of(*node);
  });
  return named;
}

bool has_tile_operation(const Scalar& term) {
  const auto is_body = [&](const TileOperation& operation) {
    return match_reference(operation, term).has_value();
  };
  return std::ranges::any_of(target::tile_operations(), is_body) ||
         named_tile_operation(term) != nullptr;
}

const TileOperation& thread_tile_operation(const Scalar& term, const target::Target& target) {
  if (const TileOperation* named = named_tile_operation(term)) return *named;
  const TileOperation* found = find_tile_operation(target, [&](const TileOperation& operation) {
    return operation.packing == target::Packing::elements && match_reference(operation, term);
  });
  if (found == nullptr) internal_error("'{}' has no tile operation for a term", target.name);
  return *found;
}

Scalar expand_tiles(const Scalar& root) {
  if (named_tile_operation(root) == nullptr) return root;
  return rewrite(root, [](ScalarNode node) {
    return node.op == ScalarOp::tile ? reference_body(tile_operation_of(node), node.operands)
                                     : make(std::move(node));
  });
}

}  // namespace anyshape::tensor
