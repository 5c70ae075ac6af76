#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/memory_space.h"
#include "module/check.h"
#include "sym/expr.h"
#include "tensor/scalar.h"

namespace anyshape::tensor {

using Shape = std::vector<sym::Expr>;
/// The position of an operation in its function, which names its one result.
using Value = int;

enum class OpKind {
  input,       ///< Row-major, unless it has strides.
  constant,    ///< Row-major `data`, of static shape.
  compute,     ///< `body` at each index, reduced over the axes of `reduction` if it has a reducer.
  view,        ///< The operand's element at `map`: permute, slice or broadcast.
  reshape,     ///< The operand's elements in row-major order.
  concat,      ///< The operands joined along `axis`.
  contiguous,  ///< A row-major copy.
  /// A lowered reshape: the operand's memory, from its first element, at `strides`. Narrow integers
  /// may be seen as i32 words.
  alias,
  alloc,   ///< An unwritten tensor, or a copy of its one operand, in `space` if that is given.
  insert,  ///< Operand 0, with operand 1 written over it from the index `map` on.
  /// Operand 0, with each element of operand 2 written, or combined by the reducer, at its own
  /// index but for `axis`, where operand 1 (i64, of the same shape, in range) gives the position.
  /// Updates of one element take effect in their order along `axis`.
  scatter,
  scan,  ///< Each element is the reduction of the operand along `axis`, up to and including it.
  /// The i64 positions along `axis` that put the operand in stable order, as many as `shape` says.
  /// NaN is greater than any number, and −0 equals 0.
  sort,
  /// What the host routine `name` makes of the operands, with the arguments `map`. It is never
  /// folded or hoisted, since the handles that it gives last for one run.
  host_call,
  result,  ///< Result number `axis` of an `if_` or `loop`. All of them follow it at once, in order.

  // Statements. They are no tensors, and keep their places: all that follows may rely on them.
  if_,  ///< Runs region 0 if `map[0]` ≥ 0, and else region 1. Each takes the operands as inputs.
  /// Runs its region at most `map[0]` times, with `binds[0]` counting from 0, and stops after a
  /// iteration in which `map[1]` < 0. The region takes the operands as inputs; its outputs replace
  /// the first of them, the carried values, for the next iteration, and in the end are the results.
  loop,
  read_dim,  ///< `binds` take the values of the operand's elements, which are i64.
  define,    ///< `binds` take the values of `map`.
  check,     ///< Fails the run unless `condition` holds.
};

struct Function;
// See tensor/groups.h.
enum class GroupKind : uint8_t;
enum class Role : uint8_t;

struct Op {
  OpKind kind = OpKind::compute;
  DType type = DType::f32;
  Shape shape;
  /// In elements. Absent until the layout stage. Only an alias depends on strides for its meaning.
  std::optional<Shape> strides;
  /// For a compute, the values that `body` loads, each once; `Function::add` fills them in.
  std::vector<Value> operands;

  /// A compute's element, in terms of `output_axis` and `reduction_axis` symbols.
  Scalar body;
  Reducer reducer = Reducer::none;
  Shape reduction;
  /// The terms from this index of the one reduction axis on contribute nothing, and may be left
  /// out. It never falls along an output axis.
  std::optional<sym::Expr> reduction_bound;
  /// A view's index into each axis of its operand: affine in its own `output_axis` symbols.
  std::vector<sym::Expr> map;
  int axis = 0;
  Bytes data;
  std::string name;         ///< An input's, or a host routine's.
  bool descending = false;  ///< A sort's.
  std::optional<MemorySpace> space;
  /// A region reads nothing but its inputs, and the symbols that are bound around it. It has the
  /// index sites of the function around it, and its checks are operations.
  std::vector<std::shared_ptr<const Function>> regions;
  /// Symbols that have values, within their ranges, from this operation on. Those of a result, or
  /// of a carried input of a region, are among its extents.
  std::vector<sym::Expr> binds;
  std::shared_ptr<const module::Check> condition;

  /// The axis that a compute is best vectorised along, and so stores innermost; −1 leaves it open.
  int vector_axis = -1;
  /// After fusion, for a compute that exists only inside a kernel: that kernel's result. Else −1.
  Value fused_into = -1;
  /// After fusion: what the group is that this compute ends, and the part that it has in its group.
  GroupKind group_kind{};
  Role role{};
  /// After fusion, for a compute inside a kernel: it is a further result, which others read too.
  bool is_also_stored = false;
  /// For a copy that a layout forces, why.
  std::string copy_reason;
  /// The ONNX nodes that it came from, each as "node '/Add' (Add)".
  std::vector<std::string> origins;

  int rank() const { return static_cast<int>(shape.size()); }
};

/// Sets the operands of a compute from its body.
void find_operands(Op& op);

struct Output {
  std::string name;
  Value value = 0;
};

/// Pure SSA: an operation uses only earlier ones. Inputs are never removed or reordered.
struct Function {
  std::vector<Op> ops;
  std::vector<Output> outputs;
  /// Conditions on the inputs' sizes, which everything else may assume.
  std::vector<module::Check> checks;
  /// The origin of each `checked_index` site.
  std::vector<std::string> index_sites;

  Value add(Op op);
  const Op& operator[](Value value) const { return ops[value]; }
  Op& operator[](Value value) { return ops[value]; }
  Value size() const { return static_cast<Value>(ops.size()); }
  std::vector<Value> inputs() const;
};

/// The index symbols "i0", "i1", … and "r0", "r1", …. An axis of extent 1 is the constant 0.
/// These, "d0", "d1", … and "threads" are not free for sizes.
std::string output_axis_name(int axis);
std::string reduction_axis_name(int axis);
sym::Expr output_axis(int axis, const sym::Expr& extent);
sym::Expr reduction_axis(int axis, const sym::Expr& extent);
std::vector<sym::Expr> output_axes(const Shape& shape);
std::vector<sym::Expr> reduction_axes(const Shape& reduction);
/// Binds the output axes to `indices`.
sym::Substitution at_indices(const std::vector<sym::Expr>& indices);

Op input_op(std::string name, DType type, Shape shape);
Op constant_op(const Array& array);
Op compute_op(Shape shape, Scalar body);
Op reduce_op(Shape shape, Reducer reducer, Shape reduction, Scalar body);
Op view_op(const Function& function, Value operand, Shape shape, std::vector<sym::Expr> map);
Op reshape_op(const Function& function, Value operand, Shape shape);
Op concat_op(const Function& function, std::vector<Value> operands, int axis);
Op contiguous_op(const Function& function, Value operand);
/// A compute that gives each element of `operand` unchanged.
Op copy_op(const Function& function, Value operand);

Scalar load(const Function& function, Value value, std::vector<sym::Expr> indices);

Shape row_major_strides(const Shape& shape);
/// Σ indices × strides.
sym::Expr linear_index(const std::vector<sym::Expr>& indices, const Shape& strides);
/// The indices of the element at row-major position `linear`.
std::vector<sym::Expr> delinearize(sym::Expr linear, const Shape& shape);
std::optional<std::vector<int64_t>> static_shape(const Shape& shape);

}  // namespace anyshape::tensor
