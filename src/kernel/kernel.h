#pragma once

#include <string>
#include <vector>

#include "base/memory_space.h"
#include "sym/expr.h"
#include "tensor/scalar.h"

namespace anyshape::kernel {

/// A flat array. Loads and stores name it by its position in `Kernel::buffers`, with one index.
struct Buffer {
  std::string name;
  DType type = DType::f32;
  /// `private_` for those that an `allocate` statement makes; the others are arguments.
  MemorySpace space = MemorySpace::host;
};

enum class LoopKind {
  serial,
  task,      ///< Turns run on any thread in any order. Only as a kernel's one outermost statement.
  unrolled,  ///< Of constant extent.
  vector,    ///< Of constant extent, and holds only stores, each done for all lanes at once.
};

enum class StatementKind {
  loop,      ///< `body` for `variable` from 0 to `value` − 1.
  branch,    ///< `body` if `value` ≥ 0, else `otherwise`.
  let,       ///< `variable` is `value` for the rest of the block.
  allocate,  ///< `buffer` has `value` elements, all unwritten, for the rest of the block.
  /// Where every guard is ≥ 0, element `value` of `buffer` becomes `stored`, or with a reducer is
  /// combined with it. Guards do not protect the loads in `stored`, which have their own, but do
  /// silence its `checked_index`. Lanes that reduce into one element do so in any order.
  store,
  prefetch,  ///< A hint that element `value` of `buffer`, which need not exist, will be read.
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  StatementKind kind = StatementKind::store;
  sym::Expr variable;  ///< A symbol. Other expressions refer to it by name.
  sym::Expr value;
  LoopKind loop = LoopKind::serial;
  int buffer = 0;
  tensor::Scalar stored;
  tensor::Reducer reducer = tensor::Reducer::none;
  std::vector<sym::Expr> guards;
  Block body;
  Block otherwise;
};

struct Kernel {
  std::string name;
  /// The arguments come first. One that is written overlaps no other in the elements touched.
  std::vector<Buffer> buffers;
  /// Symbols whose values the host passes. An allocation's size depends on these alone.
  std::vector<sym::Expr> scalars;
  Block body;

  int argument_count() const;
};

Statement loop(LoopKind kind, sym::Expr variable, sym::Expr extent, Block body);
Statement branch(sym::Expr condition, Block body, Block otherwise = {});
Statement let(sym::Expr variable, sym::Expr value);
Statement allocate(int buffer, sym::Expr elements);
Statement store(int buffer, sym::Expr index, tensor::Scalar stored,
                tensor::Reducer reducer = tensor::Reducer::none,
                std::vector<sym::Expr> guards = {});
Statement prefetch(int buffer, sym::Expr index);

/// Calls `visitor` for each statement, before those that it holds.
void visit(const Block& block, const std::function<void(const Statement&)>& visitor);
void visit(Block& block, const std::function<void(Statement&)>& visitor);
/// Applies `map` to every symbolic integer but the variables that loops and lets define.
void map_indices(Block& block, const std::function<sym::Expr(const sym::Expr&)>& map);

}  // namespace anyshape::kernel
