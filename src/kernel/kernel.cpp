#include "kernel/kernel.h"

#include <algorithm>

namespace anyshape::kernel {

int Kernel::argument_count() const {
  return static_cast<int>(std::count_if(buffers.begin(), buffers.end(), [](const Buffer& buffer) {
    return buffer.space != MemorySpace::private_;
  }));
}

Statement loop(LoopKind kind, sym::Expr variable, sym::Expr extent, Block body) {
  return {.kind = StatementKind::loop,
          .variable = std::move(variable),
          .value = std::move(extent),
          .loop = kind,
          .body = std::move(body)};
}

Statement branch(sym::Expr condition, Block body, Block otherwise) {
  return {.kind = StatementKind::branch,
          .value = std::move(condition),
          .body = std::move(body),
          .otherwise = std::move(otherwise)};
}

Statement let(sym::Expr variable, sym::Expr value) {
  return {.kind = StatementKind::let, .variable = std::move(variable), .value = std::move(value)};
}

Statement allocate(int buffer, sym::Expr elements) {
  return {.kind = StatementKind::allocate, .value = std::move(elements), .buffer = buffer};
}

Statement store(int buffer, sym::Expr index, tensor::Scalar stored, tensor::Reducer reducer,
                std::vector<sym::Expr> guards) {
  return {.kind = StatementKind::store,
          .value = std::move(index),
          .buffer = buffer,
          .stored = std::move(stored),
          .reducer = reducer,
          .guards = std::move(guards)};
}

Statement prefetch(int buffer, sym::Expr index) {
  return {.kind = StatementKind::prefetch, .value = std::move(index), .buffer = buffer};
}

void visit(const Block& block, const std::function<void(const Statement&)>& visitor) {
  for (const Statement& statement : block) {
    visitor(statement);
    visit(statement.body, visitor);
    visit(statement.otherwise, visitor);
  }
}

void visit(Block& block, const std::function<void(Statement&)>& visitor) {
  for (Statement& statement : block) {
    visitor(statement);
    visit(statement.body, visitor);
    visit(statement.otherwise, visitor);
  }
}

void map_indices(Block& block, const std::function<sym::Expr(const sym::Expr&)>& map) {
  visit(block, [&](Statement& statement) {
    statement.value = map(statement.value);
    for (sym::Expr& guard : statement.guards) guard = map(guard);
    if (statement.stored) statement.stored = tensor::map_indices(statement.stored, map);
  });
}

}  // namespace anyshape::kernel
