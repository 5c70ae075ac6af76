// The part of verification that both IRs share.

#include <algorithm>

#include "base/error.h"
#include "tensor/operations.h"
#include "tensor/tile.h"
#include "tensor/verify.h"

namespace anyshape::tensor {
namespace {

void verify_operation(const Verifier& verifier, const ScalarNode& node) {
  const Operation& operation = describe(node.op);
  const auto require = [&](bool condition, std::string_view problem) {
    if (!condition) verifier.fail(fmt::format("'{}' {}", operation.spelling, problem));
  };
  require(node.operands.size() == operation.operand_count, "has the wrong number of operands");
  const DType type = node.operands.back()->type;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const bool is_condition = node.op == ScalarOp::select && i == 0;
    require(node.operands[i]->type == (is_condition ? DType::boolean : type),
            "has an operand of the wrong type");
  }
  require(operation.is_defined_on(type), "is not defined on the type of its operands");
  require(node.type == (operation.binding == Binding::comparison ? DType::boolean : type),
          "has the wrong type");
}

void verify_node(const Verifier& verifier, const ScalarNode& node) {
  const auto all_operands_are = [&](DType type) {
    return std::all_of(node.operands.begin(), node.operands.end(),
                       [&](const Scalar& operand) { return operand->type == type; });
  };
  const size_t operands = node.operands.size();
  const bool has_index = node.indices.size() == 1;
  switch (node.op) {
    case ScalarOp::constant:
      verifier.require(operands == 0, "a constant has operands");
      break;
    case ScalarOp::index:
      verifier.require(has_index && node.type == DType::i64, "an index must be one i64");
      break;
    case ScalarOp::load:
      verifier.require(all_operands_are(DType::i64), "an index from data must be an i64");
      break;
    case ScalarOp::cast:
      verifier.require(operands == 1, "a cast takes one operand");
      break;
    case ScalarOp::bitcast:
      verifier.require(operands == 1 && size_of(node.operands[0]->type) == size_of(node.type),
                       "a bitcast takes one operand of its own size");
      break;
    case ScalarOp::tile:
      verifier.require(are_tile_operands(tile_operation_of(node), node.operands) &&
                           node.type == tile_operation_of(node).accumulator,
                       "'tile' takes the words of its operation, and gives its accumulator");
      break;
    case ScalarOp::choose:
      verifier.require(has_index && operands > 0 && all_operands_are(node.type),
                       "'choose' takes a position, and choices of its own type");
      break;
    case ScalarOp::checked_index:
      verifier.require(has_index && operands == 1 && all_operands_are(DType::i64),
                       "'checked' takes an i64 and an extent");
      break;
    default:
      verify_operation(verifier, node);
  }
}

}  // namespace

void Verifier::fail(std::string_view problem) const { internal_error("{}: {}", place, problem); }

void Verifier::require(bool condition, std::string_view problem) const {
  if (!condition) fail(problem);
}

void Verifier::verify(const sym::Expr& expr) const {
  sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
    if (!symbols.contains(symbol->name)) fail(fmt::format("unknown symbol '{}'", symbol->name));
  });
}

void Verifier::verify(const Scalar& root,
                      const std::function<void(const ScalarNode&)>& verify_load) const {
  visit(root, [&](const Scalar& node) {
    verify_node(*this, *node);
    std::optional<Verifier> with_data;
    if (node->op == ScalarOp::load) {
      verify_load(*node);
      for (size_t i = 0; i < node->operands.size(); ++i) {
        if (!with_data) with_data = *this;
        with_data->symbols.insert(data_index(static_cast<int>(i)).name());
      }
    }
    const Verifier& scope = with_data ? *with_data : *this;
    for (const sym::Expr& index : node->indices) scope.verify(index);
    for (const sym::Expr& guard : node->guards) scope.verify(guard);
  });
}

}  // namespace anyshape::tensor
