#include "tensor/verify_control.h"

#include <algorithm>

#include "base/error.h"
#include "sym/prove.h"
#include "tensor/statements.h"

namespace anyshape::tensor {
namespace {

// Whether `value` has a type and shape that `port` accepts. A port is a region's input or a result.
bool fits(const Op& value, const Op& port) {
  const auto may_be_equal = [&](const sym::Expr& a, const sym::Expr& b) {
    return std::ranges::count(port.binds, b) > 0 || sym::equal(a, b) != sym::Answer::no;
  };
  return value.type == port.type && std::equal(value.shape.begin(), value.shape.end(),
                                               port.shape.begin(), port.shape.end(), may_be_equal);
}

void verify_inputs(const Function& function, const Op& op, const Function& region,
                   const Verifier& verifier) {
  const std::vector<Value> inputs = region.inputs();
  verifier.require(inputs.size() == op.operands.size(), "a region needs an input for each operand");
  verifier.require(carried_count(op) <= std::ssize(inputs), "it needs an operand for each result");
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Op& input = region[inputs[i]];
    verifier.require(fits(function[op.operands[i]], input), "an operand does not fit its input");
    if (i < carried_count(op)) {
      verifier.require(fits(region[region.outputs[i].value], input),
                       "an output does not fit the input of the next iteration");
    } else {
      verifier.require(input.binds.empty(), "a captured value binds a symbol");
    }
  }
}

void verify_regions(const Function& function, Value value, const Verifier& verifier) {
  const Op& op = function[value];
  for (const auto& region : op.regions) {
    Verifier inner{verifier.place + ", ", verifier.symbols};
    bind_symbols(op, inner);
    verify_body(*region, inner);
    inner.place = verifier.place;
    inner.verify(op.map.back());
    verifier.require(region->checks.empty(), "the checks of a region must be operations");
    verifier.require(region->outputs.size() == op.regions[0]->outputs.size(),
                     "its regions differ in their number of outputs");
    verify_inputs(function, op, *region, verifier);
    Value result = value;
    for (const Output& output : region->outputs) {
      verifier.require(++result < function.size() && function[result].kind == OpKind::result,
                       "each of its results must follow it");
      verifier.require(fits((*region)[output.value], function[result]),
                       "an output does not fit its result");
    }
  }
}

void verify_result(const Function& function, Value value, const Verifier& verifier) {
  const Op& op = function[value];
  verifier.require(op.operands.size() == 1 && !function[op.operands[0]].regions.empty(),
                   "its operand must be an if or a loop");
  verifier.require(op.axis == value - op.operands[0] - 1 &&
                       op.axis < std::ssize(function[op.operands[0]].regions[0]->outputs),
                   "it is not in its place");
}

}  // namespace

void bind_symbols(const Op& op, Verifier& scope) {
  for (const sym::Expr& symbol : op.binds) {
    scope.require(symbol.is_symbol(), "only a symbol can be bound");
    if (!scope.symbols.insert(symbol.name()).second) {
      scope.fail(fmt::format("'{}' is already bound", symbol.name()));
    }
    scope.require(is_statement(op) || std::count(op.shape.begin(), op.shape.end(), symbol) > 0,
                  "it binds a symbol that is none of its extents");
  }
}

void verify_control(const Function& function, Value value, const Verifier& scope) {
  const Op& op = function[value];
  switch (op.kind) {
    case OpKind::if_:
      scope.require(op.regions.size() == 2 && op.map.size() == 1 && op.binds.empty(),
                    "it needs a condition and two regions");
      return verify_regions(function, value, scope);
    case OpKind::loop:
      scope.require(op.regions.size() == 1 && op.map.size() == 2 && op.binds.size() == 1,
                    "it needs a counter, a limit, a condition and a region");
      scope.verify(op.map[0]);
      return verify_regions(function, value, scope);
    case OpKind::read_dim:
      return scope.require(op.operands.size() == 1 && function[op.operands[0]].type == DType::i64 &&
                               sym::product(function[op.operands[0]].shape) == std::ssize(op.binds),
                           "it needs an i64 operand with an element for each symbol");
    case OpKind::define:
      for (const sym::Expr& expr : op.map) scope.verify(expr);
      return scope.require(op.map.size() == op.binds.size(), "it needs a value for each symbol");
    case OpKind::check:
      scope.require(op.condition != nullptr, "it needs a condition");
      for (const sym::Expr& expr : op.condition->values) scope.verify(expr);
      return scope.verify(op.condition->condition);
    default:
      return verify_result(function, value, scope);
  }
}

}  // namespace anyshape::tensor
