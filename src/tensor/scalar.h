#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/dtype.h"
#include "sym/expr.h"

namespace anyshape::tensor {

/// Every operation is total and has no effect, `checked_index` aside, so both sides of a select
/// may be evaluated. Operands have one type unless stated. Integers wrap.
enum class ScalarOp {
  constant,
  index,  ///< The i64 value of `indices[0]`.
  load,
  cast,     ///< Float to integer truncates and saturates, NaN giving 0; to bool is `!= 0`.
  bitcast,  ///< Between types of one size.
  neg,
  abs,
  bit_not,  ///< Logical on bool.
  floor,
  ceil,
  round,  ///< Ties to even.
  sqrt,
  exp,
  log,
  erf,
  tanh,
  sin,
  cos,
  add,
  sub,
  mul,
  div,  ///< Integers truncate; x / 0 is 0.
  rem,  ///< Integers only, with the sign of the dividend; x % 0 is 0.
  pow,  ///< Floats only, as C's.
  min,  ///< NaN if either is.
  max,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,   ///< The count is taken modulo the width.
  shift_right,  ///< Arithmetic on signed types.
  equal,        ///< Comparisons give bool, and false where an operand is NaN.
  less,
  less_equal,
  multiply_add,  ///< a × b + c, rounded once or twice.
  select,        ///< bool, then, otherwise.
  tile,          ///< Row number `source` of the table of tile operations: see tensor/tile.h.
  choose,        ///< `operands[indices[0]]`.
  /// Bounds-checks an i64 index against [−n, n), where n = `indices[0]` > 0, and wraps a negative
  /// one into [0, n). An index out of bounds fails the run, with an error that names site number
  /// `source`.
  checked_index,
};

struct ScalarNode;
/// An immutable expression for one element. Nodes are shared, so walk it with `rewrite` or `visit`.
using Scalar = std::shared_ptr<const ScalarNode>;

struct ScalarNode {
  ScalarOp op = ScalarOp::constant;
  DType type = DType::f32;
  /// A load's operands are checked indices: operand k is the value of `data_index(k)` in `indices`.
  std::vector<Scalar> operands;
  std::vector<sym::Expr> indices;
  /// A predicated load reads memory only if each guard is ≥ 0, and otherwise gives `bits`.
  std::vector<sym::Expr> guards;
  /// What a load reads: a value in Tensor IR, a buffer in Kernel IR.
  int source = 0;
  /// The bytes of a constant or of a load's fill, zero-extended.
  uint64_t bits = 0;
  uint64_t hash = 0;
};

/// Makes `node`, after folding constants, guards and choices whose outcome is known, and exact
/// algebraic identities.
Scalar make(ScalarNode node);

Scalar constant_bits(DType type, uint64_t bits);
/// `value`, converted to `type`.
Scalar constant(DType type, double value);
Scalar integer_constant(DType type, int64_t value);
Scalar index_value(const sym::Expr& value);
/// The symbolic integer that `value` is, if it is an index or an i64 constant.
std::optional<sym::Expr> as_index(const Scalar& value);
Scalar load(int source, DType type, std::vector<sym::Expr> indices);
/// `fill` must be a constant.
Scalar guarded_load(int source, std::vector<sym::Expr> indices, std::vector<sym::Expr> guards,
                    const Scalar& fill);
/// A load at indices that come from data. `indices` names `checked[k]` as `data_index(k)`.
Scalar indirect_load(int source, DType type, std::vector<sym::Expr> indices,
                     std::vector<Scalar> checked);
sym::Expr data_index(int position);
Scalar checked_index(const Scalar& value, const sym::Expr& extent, int site);
Scalar cast(DType type, const Scalar& value);
Scalar bitcast(DType type, const Scalar& value);
Scalar choose(const sym::Expr& position, std::vector<Scalar> choices);
/// Any operation from `neg` to `select`.
Scalar apply(ScalarOp op, std::vector<Scalar> operands);
/// The bool `condition` ≥ 0.
Scalar holds(const sym::Expr& condition);

Scalar operator+(const Scalar& a, const Scalar& b);
Scalar operator-(const Scalar& a, const Scalar& b);
Scalar operator*(const Scalar& a, const Scalar& b);
Scalar operator/(const Scalar& a, const Scalar& b);
Scalar select(const Scalar& condition, const Scalar& then, const Scalar& otherwise);

/// Structural equality.
bool same(const Scalar& a, const Scalar& b);

/// Calls `visitor` once for each node, operands first.
void visit(const Scalar& root, const std::function<void(const Scalar&)>& visitor);
/// Rebuilds `root` from the leaves up, with CSE. `rewriter` gets each node with its operands
/// already rewritten, and gives its replacement: `make(node)` to keep it.
Scalar rewrite(const Scalar& root, const std::function<Scalar(ScalarNode)>& rewriter);
/// Applies `map` to every index and guard.
Scalar map_indices(const Scalar& root, const std::function<sym::Expr(const sym::Expr&)>& map);
Scalar substitute(const Scalar& root, const sym::Substitution& substitution);
std::vector<Scalar> loads_in(const Scalar& root);
bool depends_on(const Scalar& root, std::string_view symbol);

enum class Reducer { none, sum, product, min, max };

/// The result of reducing nothing: for floats, min and max give infinities.
Scalar identity(Reducer reducer, DType type);
Scalar combine(Reducer reducer, const Scalar& a, const Scalar& b);

}  // namespace anyshape::tensor
