#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/memory_space.h"
#include "sym/expr.h"
#include "tensor/scalar.h"

namespace anyshape::kernel {

/// How `matrix` statements see a buffer. In private memory each element is a whole matrix,
/// which is distributed over a subgroup's threads and which no other statement may touch. In
/// workgroup memory an index says where a matrix starts. Its components are f32 or i32, or in a u32
/// buffer pairs of `half`. In an operand of a product, an i32 is four signed bytes along K.
struct Matrices {
  int rows = 0;
  int columns = 0;
  /// Strides in workgroup memory, in components of the matrix. One of them is 1.
  int row_stride = 0;
  int column_stride = 0;
  /// A private buffer's elements are instead the thread's own components, as kernel/fragments.h
  /// lays them out, and any statement may use them. An index says where a matrix's start.
  bool has_fragments = false;
  DType half = DType::f16;  ///< Or bf16.
};

/// A flat array. Loads and stores name it by its position in `Kernel::buffers`, with one index.
struct Buffer {
  std::string name;
  DType type = DType::f32;
  /// `private_` (each thread has its own) or `workgroup` for those that an `allocate` statement
  /// makes; the others are arguments.
  MemorySpace space = MemorySpace::host;
  std::optional<Matrices> matrices;

  bool is_argument() const { return space == MemorySpace::host || space == MemorySpace::device; }
};

enum class LoopKind {
  serial,
  task,  ///< Iterations run on any thread in any order. Only as a kernel's one outermost statement.
  unrolled,  ///< Of constant extent.
  vector,    ///< Of constant extent, and holds only stores, each done for all lanes at once.
  /// Thread n of a workgroup runs iteration n, and threads beyond the constant extent are idle.
  /// Thread loops do not nest, and only a barrier orders them. Outside them every thread runs every
  /// statement, and stores only to private buffers.
  thread,
};

enum class StatementKind {
  loop,    ///< `body` for `variable` from 0 to `value` − 1.
  branch,  ///< `body` if `value` ≥ 0, else `otherwise`.
  /// `variable` is `value` for the rest of the block, or else `stored`, an i32, u32 or i64 that
  /// must lie in the variable's range. On a GPU such data is read only inside thread loops.
  let,
  allocate,  ///< `buffer` has `value` elements, all unwritten, for the rest of the block.
  /// A predicated store: where every guard is ≥ 0, element `value` of `buffer` becomes `stored`, or
  /// with a reducer is combined with it. The guards do not predicate the loads in `stored`, which
  /// have their own, but they do suppress the errors of its `checked_index`. Lanes that reduce into
  /// one element do so in any order.
  store,
  prefetch,  ///< A hint that element `value` of `buffer`, which need not exist, will be read.
  /// Waits for the workgroup's threads, whose accesses to workgroup memory it orders.
  barrier,
  /// An all-reduce over the workgroup: combines each of the first `value` elements (a constant) of
  /// the private `buffer` across all threads, and gives each thread the result. Only outside thread
  /// loops.
  reduce,
  /// The same over each subgroup, or each `cluster` of one, for f32, i32 and u32.
  subgroup_reduce,
  /// A store of a whole matrix, in one of the forms of kernel/matrices.h. Inside a thread loop,
  /// where all threads of a subgroup run it together with the same indices.
  matrix,
  /// Starts an asynchronous copy of 16 bytes into workgroup memory, from element `value` of
  /// `buffer` on. `stored` is the load of the first element from an argument; where its guards
  /// fail, the bytes are its fill. Inside a thread loop. See kernel/copies.h.
  copy,
  /// Makes the copies that each thread has started since its last `commit` one group.
  commit,
  /// Each thread waits until at most its latest `value` groups, a constant, are unfinished.
  wait,
};

/// Whether what is prefetched is worth keeping in the outer caches once it has been used.
enum class Reuse { likely, none };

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
  int cluster = 0;              ///< A power of two of neighbouring lanes; 0 for all.
  Reuse reuse = Reuse::likely;  ///< Of a prefetch.
};

struct Kernel {
  std::string name;
  /// The arguments come first. The elements that a kernel accesses in a written argument alias no
  /// other argument.
  std::vector<Buffer> buffers;
  /// Symbols whose values the host passes. An allocation's size depends on these alone.
  std::vector<sym::Expr> scalars;
  Block body;
  /// The threads of a workgroup, which runs one task; 0 in a kernel for a CPU.
  int threads = 0;

  int argument_count() const;
};

/// Symbols that every kernel with threads may use: the number of subgroups in its workgroup, and
/// inside a thread loop the thread's subgroup, and 1 for one thread of each subgroup, else 0. They
/// are named "subgroups", "subgroup" and "elected".
sym::Expr subgroup_count();
sym::Expr subgroup_index();
sym::Expr is_elected();
bool is_built_in(std::string_view symbol);

/// How a scalar is passed: as i64 to a CPU, and to a GPU as the first of u8, i8, u16, i16, i32 and
/// i64 that holds its range.
std::vector<DType> scalar_types(const Kernel& kernel);

Statement loop(LoopKind kind, sym::Expr variable, sym::Expr extent, Block body);
Statement branch(sym::Expr condition, Block body, Block otherwise = {});
Statement let(sym::Expr variable, sym::Expr value);
Statement let_data(sym::Expr variable, tensor::Scalar value);
Statement allocate(int buffer, sym::Expr elements);
Statement store(int buffer, sym::Expr index, tensor::Scalar stored,
                tensor::Reducer reducer = tensor::Reducer::none,
                std::vector<sym::Expr> guards = {});
Statement prefetch(int buffer, sym::Expr index, Reuse reuse = Reuse::likely);
Statement barrier();
Statement reduce(int buffer, int64_t elements, tensor::Reducer reducer);

/// Calls `visitor` for each statement, before those that it holds.
void visit(const Block& block, const std::function<void(const Statement&)>& visitor);
void visit(Block& block, const std::function<void(Statement&)>& visitor);
/// Applies `map` to every symbolic integer but the variables that loops and lets define.
void map_indices(Block& block, const std::function<sym::Expr(const sym::Expr&)>& map);

}  // namespace anyshape::kernel
