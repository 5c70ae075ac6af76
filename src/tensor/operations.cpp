#include "tensor/operations.h"

#include <array>

#include "base/error.h"

namespace anyshape::tensor {
namespace {

constexpr auto table = std::to_array<Operation>({
    {ScalarOp::neg, "-", Binding::prefix},
    {ScalarOp::abs, "abs"},
    {ScalarOp::bit_not, "~", Binding::prefix, 1, Domain::integers},
    {ScalarOp::floor, "floor"},
    {ScalarOp::ceil, "ceil"},
    {ScalarOp::round, "round"},
    {ScalarOp::sqrt, "sqrt", Binding::call, 1, Domain::floats},
    {ScalarOp::exp, "exp", Binding::call, 1, Domain::floats},
    {ScalarOp::log, "log", Binding::call, 1, Domain::floats},
    {ScalarOp::erf, "erf", Binding::call, 1, Domain::floats},
    {ScalarOp::tanh, "tanh", Binding::call, 1, Domain::floats},
    {ScalarOp::sin, "sin", Binding::call, 1, Domain::floats},
    {ScalarOp::cos, "cos", Binding::call, 1, Domain::floats},
    {ScalarOp::add, "+", Binding::sum, 2},
    {ScalarOp::sub, "-", Binding::sum, 2},
    {ScalarOp::mul, "*", Binding::product, 2},
    {ScalarOp::div, "/", Binding::product, 2},
    {ScalarOp::rem, "%", Binding::product, 2, Domain::integers},
    {ScalarOp::pow, "pow", Binding::call, 2, Domain::floats},
    {ScalarOp::min, "min", Binding::call, 2},
    {ScalarOp::max, "max", Binding::call, 2},
    {ScalarOp::bit_and, "&", Binding::bitwise, 2, Domain::integers},
    {ScalarOp::bit_or, "|", Binding::bitwise, 2, Domain::integers},
    {ScalarOp::bit_xor, "^", Binding::bitwise, 2, Domain::integers},
    {ScalarOp::shift_left, "<<", Binding::bitwise, 2, Domain::integers},
    {ScalarOp::shift_right, ">>", Binding::bitwise, 2, Domain::integers},
    {ScalarOp::equal, "==", Binding::comparison, 2},
    {ScalarOp::less, "<", Binding::comparison, 2},
    {ScalarOp::less_equal, "<=", Binding::comparison, 2},
    {ScalarOp::multiply_add, "fma", Binding::call, 3},
    {ScalarOp::select, "select", Binding::call, 3},
});

}  // namespace

bool Operation::is_defined_on(DType type) const {
  return domain != (is_float(type) ? Domain::integers : Domain::floats);
}

std::span<const Operation> operations() { return table; }

const Operation& describe(ScalarOp op) {
  for (const Operation& operation : table) {
    if (operation.op == op) return operation;
  }
  internal_error("operation {} has no description", static_cast<int>(op));
}

ScalarOp operation_of(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum:
      return ScalarOp::add;
    case Reducer::product:
      return ScalarOp::mul;
    case Reducer::min:
      return ScalarOp::min;
    case Reducer::max:
      return ScalarOp::max;
    case Reducer::none:
      break;
  }
  internal_error("only a reducer has an operation");
}

}  // namespace anyshape::tensor
