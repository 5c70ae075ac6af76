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
    return LoadSource{is_b ? 1 : 0,
                      operation.packing == target::Packing::words ? DType::i32 : element};
  });
}

// Element `index` of the `count` that lie side by side in `words`, as an i32.
Scalar unpacked(std::span<const Scalar> words, DType type, int64_t index, int64_t count) {
  const int64_t per_word = count / std::ssize(words);
  const Scalar shift = integer_constant(DType::i32, index % per_word * 8 * size_of(type));
  return cast(DType::i32,
              cast(type, apply(ScalarOp::shift_right, {words[index / per_word], shift})));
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
      if (operation.packing != target::Packing::words) return own[0];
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

Scalar expand_tiles(const Scalar& root) {
  bool has_tile = false;
  visit(root, [&](const Scalar& node) { has_tile = has_tile || node->op == ScalarOp::tile; });
  if (!has_tile) return root;
  return rewrite(root, [](ScalarNode node) {
    return node.op == ScalarOp::tile ? reference_body(tile_operation_of(node), node.operands)
                                     : make(std::move(node));
  });
}

}  // namespace anyshape::tensor
