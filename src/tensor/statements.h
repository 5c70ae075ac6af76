#pragma once

// The operations that write into a tensor, depend on the order of elements, or are control flow.

#include <vector>

#include "tensor/function.h"

namespace anyshape::tensor {

/// An `if_`, `loop`, `read_dim`, `define` or `check`.
bool is_statement(const Op& op);
/// A scan, sort or scatter, each of which is a group of its own.
bool is_ordered(const Op& op);
/// An insert or a scatter, whose result is the next value of its first operand.
bool writes_destination(const Op& op);
/// How many operands of an operation with regions are carried. The rest are captured.
int carried_count(const Op& op);

Op alloc_op(DType type, Shape shape, std::optional<MemorySpace> space = {});
Op alloc_copy_op(const Function& function, Value operand, std::optional<MemorySpace> space = {});
Op insert_op(const Function& function, Value destination, Value part, std::vector<sym::Expr> start);
Op scatter_op(const Function& function, Value destination, Value positions, Value updates, int axis,
              Reducer reducer = Reducer::none);
Op scan_op(const Function& function, Value operand, int axis, Reducer reducer);
/// A sort that gives only the first `count` positions (top-k).
Op sort_op(const Function& function, Value operand, int axis, bool descending, sym::Expr count);

Op if_op(sym::Expr condition, std::vector<Value> operands, Function then, Function otherwise);
Op loop_op(sym::Expr iteration, sym::Expr limit, sym::Expr proceed, std::vector<Value> operands,
           Function body);
Op result_op(Value statement, int number, DType type, Shape shape,
             std::vector<sym::Expr> binds = {});
Op read_dim_op(Value operand, std::vector<sym::Expr> binds);
Op define_op(std::vector<sym::Expr> binds, std::vector<sym::Expr> values);
Op check_op(module::Check check);

}  // namespace anyshape::tensor
