#pragma once

#include <span>
#include <string_view>

#include "tensor/scalar.h"

namespace anyshape::tensor {

/// Operator precedence in the text form, the lowest first.
enum class Binding { comparison, bitwise, sum, product, prefix, call };

enum class Domain { any, floats, integers };

/// What the printer, the parser and the verifier know of an operation that `apply` takes.
struct Operation {
  ScalarOp op = ScalarOp::add;
  std::string_view spelling;
  Binding binding = Binding::call;
  size_t operand_count = 1;
  Domain domain = Domain::any;

  bool is_defined_on(DType type) const;
};

std::span<const Operation> operations();
/// For an operation from `neg` to `select`.
const Operation& describe(ScalarOp op);

/// The binary operation that `reducer` applies. `reducer` is not `none`.
ScalarOp operation_of(Reducer reducer);

}  // namespace anyshape::tensor
