#include "tensor/statements.h"

#include <utility>

namespace anyshape::tensor {
namespace {

Op like_first(OpKind kind, const Function& function, std::vector<Value> operands) {
  const Op& first = function[operands[0]];
  return {.kind = kind, .type = first.type, .shape = first.shape, .operands = std::move(operands)};
}

}  // namespace

bool is_statement(const Op& op) {
  return op.kind == OpKind::if_ || op.kind == OpKind::loop || op.kind == OpKind::read_dim ||
         op.kind == OpKind::define || op.kind == OpKind::check;
}

bool is_ordered(const Op& op) {
  return op.kind == OpKind::scan || op.kind == OpKind::sort || op.kind == OpKind::scatter;
}

bool writes_destination(const Op& op) {
  return op.kind == OpKind::insert || op.kind == OpKind::scatter;
}

int carried_count(const Op& op) {
  return op.kind == OpKind::loop ? static_cast<int>(op.regions[0]->outputs.size()) : 0;
}

Op alloc_op(DType type, Shape shape, std::optional<MemorySpace> space) {
  return {.kind = OpKind::alloc, .type = type, .shape = std::move(shape), .space = space};
}

Op alloc_copy_op(const Function& function, Value operand, std::optional<MemorySpace> space) {
  Op op = like_first(OpKind::alloc, function, {operand});
  op.space = space;
  return op;
}

Op insert_op(const Function& function, Value destination, Value part,
             std::vector<sym::Expr> start) {
  Op op = like_first(OpKind::insert, function, {destination, part});
  op.map = std::move(start);
  return op;
}

Op scatter_op(const Function& function, Value destination, Value positions, Value updates, int axis,
              Reducer reducer) {
  Op op = like_first(OpKind::scatter, function, {destination, positions, updates});
  op.axis = axis;
  op.reducer = reducer;
  return op;
}

Op scan_op(const Function& function, Value operand, int axis, Reducer reducer) {
  Op op = like_first(OpKind::scan, function, {operand});
  op.axis = axis;
  op.reducer = reducer;
  return op;
}

Op sort_op(const Function& function, Value operand, int axis, bool descending, sym::Expr count) {
  Op op = like_first(OpKind::sort, function, {operand});
  op.type = DType::i64;
  op.shape[axis] = std::move(count);
  op.axis = axis;
  op.descending = descending;
  return op;
}

Op if_op(sym::Expr condition, std::vector<Value> operands, Function then, Function otherwise) {
  return {.kind = OpKind::if_,
          .operands = std::move(operands),
          .map = {std::move(condition)},
          .regions = {std::make_shared<const Function>(std::move(then)),
                      std::make_shared<const Function>(std::move(otherwise))}};
}

Op loop_op(sym::Expr iteration, sym::Expr limit, sym::Expr proceed, std::vector<Value> operands,
           Function body) {
  return {.kind = OpKind::loop,
          .operands = std::move(operands),
          .map = {std::move(limit), std::move(proceed)},
          .regions = {std::make_shared<const Function>(std::move(body))},
          .binds = {std::move(iteration)}};
}

Op result_op(Value statement, int number, DType type, Shape shape, std::vector<sym::Expr> binds) {
  return {.kind = OpKind::result,
          .type = type,
          .shape = std::move(shape),
          .operands = {statement},
          .axis = number,
          .binds = std::move(binds)};
}

Op read_dim_op(Value operand, std::vector<sym::Expr> binds) {
  return {.kind = OpKind::read_dim, .operands = {operand}, .binds = std::move(binds)};
}

Op define_op(std::vector<sym::Expr> binds, std::vector<sym::Expr> values) {
  return {.kind = OpKind::define, .map = std::move(values), .binds = std::move(binds)};
}

Op check_op(module::Check check) {
  return {.kind = OpKind::check,
          .condition = std::make_shared<const module::Check>(std::move(check))};
}

}  // namespace anyshape::tensor
