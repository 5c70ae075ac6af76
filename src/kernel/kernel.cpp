#include "kernel/kernel.h"

#include <algorithm>

namespace anyshape::kernel {

int Kernel::argument_count() const {
  return static_cast<int>(std::ranges::count_if(buffers, &Buffer::is_argument));
}

sym::Expr subgroup_count() { return sym::symbol("subgroups", {1, 1024}); }
sym::Expr subgroup_index() { return sym::symbol("subgroup", {0, 1023}); }
sym::Expr is_elected() { return sym::symbol("elected", {0, 1}); }

bool is_built_in(std::string_view symbol) {
  return symbol == "subgroups" || symbol == "subgroup" || symbol == "elected";
}

std::vector<DType> scalar_types(const Kernel& kernel) {
  std::vector<DType> types(kernel.scalars.size(), DType::i64);
  if (kernel.threads == 0) return types;
  for (size_t i = 0; i < types.size(); ++i) {
    const auto [least, most] = kernel.scalars[i].range();
    for (const DType type : {DType::i32, DType::i16, DType::u16, DType::i8, DType::u8}) {
      const int64_t values = int64_t{1} << (8 * size_of(type));
      const int64_t lowest = is_signed_integer(type) ? -values / 2 : 0;
      if (least >= lowest && most < lowest + values) types[i] = type;
    }
  }
  return types;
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

Statement let_data(sym::Expr variable, tensor::Scalar value) {
  return {.kind = StatementKind::let, .variable = std::move(variable), .stored = std::move(value)};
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

Statement prefetch(int buffer, sym::Expr index, Reuse reuse) {
  return {
      .kind = StatementKind::prefetch, .value = std::move(index), .buffer = buffer, .reuse = reuse};
}

Statement barrier() { return {.kind = StatementKind::barrier}; }

Statement reduce(int buffer, int64_t elements, tensor::Reducer reducer) {
  return {.kind = StatementKind::reduce, .value = elements, .buffer = buffer, .reducer = reducer};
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
