#include "lower/rounded_copy.h"

#include <algorithm>

#include "base/error.h"
#include "lower/tails.h"

namespace anyshape::lower {

using kernel::Block;
using kernel::Statement;
using kernel::StatementKind;

namespace {

void insert_argument(kernel::Kernel& kernel, int place, kernel::Buffer buffer) {
  const auto renumber = [&](int& number) { number += number >= place ? 1 : 0; };
  kernel::visit(kernel.body, [&](Statement& statement) {
    renumber(statement.buffer);
    if (!statement.stored) return;
    statement.stored = tensor::rewrite(statement.stored, [&](tensor::ScalarNode node) {
      if (node.op == tensor::ScalarOp::load) renumber(node.source);
      return tensor::make(std::move(node));
    });
  });
  kernel.buffers.insert(kernel.buffers.begin() + place, std::move(buffer));
}

// The two stores come under one branch, so that they share their value.
Block with_copies(Block block, int result, DType half) {
  Block all;
  for (Statement& statement : block) {
    const bool is_vector = statement.loop == kernel::LoopKind::vector;
    Block both = is_vector ? statement.body : Block{statement};
    if (both.at(0).kind != StatementKind::store || both[0].buffer != result) {
      statement.body = with_copies(std::move(statement.body), result, half);
      statement.otherwise = with_copies(std::move(statement.otherwise), result, half);
      all.push_back(std::move(statement));
      continue;
    }
    if (both.size() != 1 || both[0].reducer != tensor::Reducer::none) {
      internal_error("a result with a rounded copy is not stored plainly");
    }
    std::vector<sym::Expr> uniform;
    std::erase_if(both[0].guards, [&](const sym::Expr& guard) {
      if (is_vector && sym::depends_on(guard, statement.variable.name())) return false;
      uniform.push_back(guard);
      return true;
    });
    both.push_back(kernel::store(result + 1, both[0].value, tensor::cast(half, both[0].stored),
                                 tensor::Reducer::none, both[0].guards));
    if (is_vector) {
      statement.body = std::move(both);
      both = {std::move(statement)};
    }
    for (const sym::Expr& guard : uniform) both = only_if(guard, std::move(both));
    append(all, std::move(both));
  }
  return all;
}

}  // namespace

void add_rounded_copy(Recipe& recipe, int memory, DType half) {
  for (Launch& launch : recipe.launches) {
    for (Operand& operand : launch.operands) operand.memory += operand.memory > memory ? 1 : 0;
    const auto found = std::ranges::find(launch.operands, memory, &Operand::memory);
    if (found == launch.operands.end()) continue;
    const auto result = static_cast<int>(found - launch.operands.begin());
    launch.operands.insert(found + 1, {.memory = memory + 1, .is_written = true});
    kernel::Kernel& kernel = launch.kernel;
    insert_argument(kernel, result + 1, {"rounded", half, kernel.buffers[result].space});
    kernel.body = with_copies(std::move(kernel.body), result, half);
  }
}

}  // namespace anyshape::lower
