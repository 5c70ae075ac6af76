#include "tensor/scalar.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/mix.h"
#include "sym/prove.h"
#include "tensor/arithmetic.h"
#include "tensor/operations.h"
#include "tensor/patterns.h"
#include "tensor/tile.h"

namespace anyshape::tensor {
namespace {

bool is_constant(const Scalar& value) { return value->op == ScalarOp::constant; }

bool is_comparison(ScalarOp op) {
  return op == ScalarOp::equal || op == ScalarOp::less || op == ScalarOp::less_equal;
}

// Algebraic identities: the operand or constant that the node always equals, or null.
Scalar fold_identity(const ScalarNode& node) {
  const std::vector<Scalar>& operands = node.operands;
  switch (node.op) {
    case ScalarOp::cast:
    case ScalarOp::bitcast:
      return operands[0]->type == node.type ? operands[0] : nullptr;
    case ScalarOp::mul:
      if (is_number(operands[0], 1)) return operands[1];
      [[fallthrough]];
    case ScalarOp::div:
      return is_number(operands[1], 1) ? operands[0] : nullptr;
    case ScalarOp::add:  // Adding 0.0 changes −0.0.
      if (is_float(node.type)) return nullptr;
      if (is_number(operands[0], 0)) return operands[1];
      [[fallthrough]];
    case ScalarOp::sub:
      return is_constant(operands[1]) && operands[1]->bits == 0 ? operands[0] : nullptr;
    case ScalarOp::bit_and:
    case ScalarOp::bit_or:
      if (node.type != DType::boolean) return nullptr;
      for (const int side : {0, 1}) {
        if (!is_constant(operands[side])) continue;
        const bool decides = (operands[side]->bits != 0) == (node.op == ScalarOp::bit_or);
        return operands[decides ? side : 1 - side];
      }
      return nullptr;
    case ScalarOp::select:
      if (is_constant(operands[0])) return operands[operands[0]->bits != 0 ? 1 : 2];
      return operands[1] == operands[2] ? operands[1] : nullptr;
    default:
      return nullptr;
  }
}

Scalar fold_comparison(const ScalarNode& node) {
  const auto a = as_index(node.operands[0]);
  const auto b = as_index(node.operands[1]);
  if (!a || !b) return nullptr;
  sym::Answer answer = sym::Answer::unknown;
  if (node.op == ScalarOp::equal) answer = sym::equal(*a, *b);
  if (node.op == ScalarOp::less) answer = sym::less(*a, *b);
  if (node.op == ScalarOp::less_equal) answer = sym::less_equal(*a, *b);
  if (answer == sym::Answer::unknown) return nullptr;
  return constant_bits(DType::boolean, answer == sym::Answer::yes ? 1 : 0);
}

// Folds a sum of indices into one symbolic index, so that the prover can reason about it. Huge
// constants are not folded, since their sums must wrap around.
Scalar fold_index_sum(const ScalarNode& node) {
  constexpr int64_t huge = int64_t{1} << 40;
  const auto a = as_index(node.operands[0]);
  const auto b = as_index(node.operands[1]);
  const auto is_modest = [](const sym::Expr& x) { return -huge < x.offset() && x.offset() < huge; };
  if (!a || !b || !is_modest(*a) || !is_modest(*b)) return fold_identity(node);
  return index_value(node.op == ScalarOp::add ? *a + *b : *a - *b);
}

Scalar fold_guards(ScalarNode& node) {
  std::vector<sym::Expr> open;
  for (const sym::Expr& guard : node.guards) {
    const sym::Answer answer = sym::holds(guard);
    if (answer == sym::Answer::no) return constant_bits(node.type, node.bits);
    if (answer == sym::Answer::unknown && std::count(open.begin(), open.end(), guard) == 0) {
      open.push_back(guard);
    }
  }
  node.guards = std::move(open);
  if (node.guards.empty()) node.bits = 0;
  return nullptr;
}

// An index from data that turns out to be symbolic becomes part of the load's own indices. Only
// there do the predicates of a loop's spare iterations see it.
void fold_data_indices(ScalarNode& load) {
  const auto is_symbolic = [](const Scalar& operand) { return operand->op == ScalarOp::index; };
  if (std::ranges::none_of(load.operands, is_symbolic)) return;
  sym::Substitution values;
  std::vector<Scalar> kept;
  for (int position = 0; position < std::ssize(load.operands); ++position) {
    const Scalar& operand = load.operands[position];
    values[data_index(position).name()] =
        is_symbolic(operand) ? operand->indices[0] : data_index(static_cast<int>(kept.size()));
    if (!is_symbolic(operand)) kept.push_back(operand);
  }
  load.operands = std::move(kept);
  for (auto* list : {&load.indices, &load.guards}) {
    for (sym::Expr& expr : *list) expr = sym::substitute(expr, values);
  }
}

Scalar fold(ScalarNode& node) {
  switch (node.op) {
    case ScalarOp::constant:
      return nullptr;
    case ScalarOp::index:
      return node.indices[0].is_constant() ? integer_constant(node.type, node.indices[0].offset())
                                           : nullptr;
    case ScalarOp::load:
      fold_data_indices(node);
      return fold_guards(node);
    case ScalarOp::tile:
      return std::ranges::all_of(node.operands, is_constant)
                 ? reference_body(tile_operation_of(node), node.operands)
                 : nullptr;
    case ScalarOp::choose: {
      const sym::Expr& position = node.indices[0];
      if (!position.is_constant()) return nullptr;
      // An unrolled loop may run past the end, in iterations whose results are not stored.
      const auto last = static_cast<int64_t>(node.operands.size()) - 1;
      return node.operands[std::clamp<int64_t>(position.offset(), 0, last)];
    }
    case ScalarOp::checked_index: {
      const Scalar& value = node.operands[0];
      if (value->op != ScalarOp::index && !is_constant(value)) return nullptr;
      const sym::Expr position =
          is_constant(value) ? static_cast<int64_t>(value->bits) : value->indices[0];
      const bool inside = sym::proves_nonnegative(position) &&
                          sym::less(position, node.indices[0]) == sym::Answer::yes;
      return inside ? value : nullptr;
    }
    default:
      break;
  }
  if (std::all_of(node.operands.begin(), node.operands.end(), is_constant)) {
    std::vector<uint64_t> bits;
    bits.reserve(node.operands.size());
    for (const Scalar& operand : node.operands) bits.push_back(operand->bits);
    return constant_bits(node.type,
                         compute_bits(node.op, node.type, node.operands.back()->type, bits));
  }
  if (node.op == ScalarOp::add || node.op == ScalarOp::sub) return fold_index_sum(node);
  return is_comparison(node.op) ? fold_comparison(node) : fold_identity(node);
}

bool same_fields(const ScalarNode& a, const ScalarNode& b) {
  return a.hash == b.hash && a.op == b.op && a.type == b.type && a.source == b.source &&
         a.bits == b.bits && a.indices == b.indices && a.guards == b.guards &&
         a.operands.size() == b.operands.size();
}

using Pairs = std::set<std::pair<const ScalarNode*, const ScalarNode*>>;

bool same_nodes(const Scalar& a, const Scalar& b, Pairs& compared) {
  if (a == b) return true;
  if (!same_fields(*a, *b)) return false;
  if (!compared.emplace(a.get(), b.get()).second) return true;
  for (size_t i = 0; i < a->operands.size(); ++i) {
    if (!same_nodes(a->operands[i], b->operands[i], compared)) return false;
  }
  return true;
}

void visit_once(const Scalar& node, std::unordered_set<const ScalarNode*>& seen,
                const std::function<void(const Scalar&)>& visitor) {
  if (!seen.insert(node.get()).second) return;
  for (const Scalar& operand : node->operands) visit_once(operand, seen, visitor);
  visitor(node);
}

}  // namespace

Scalar make(ScalarNode node) {
  if (Scalar folded = fold(node)) return folded;
  uint64_t hash = mix(static_cast<uint64_t>(node.op), static_cast<uint64_t>(node.type) << 8U);
  hash = mix(mix(hash, node.source), node.bits);
  for (const Scalar& operand : node.operands) hash = mix(hash, operand->hash);
  for (const sym::Expr& index : node.indices) hash = mix(hash, index.hash());
  for (const sym::Expr& guard : node.guards) hash = mix(hash, guard.hash());
  node.hash = hash;
  return std::make_shared<const ScalarNode>(std::move(node));
}

Scalar constant_bits(DType type, uint64_t bits) { return make({.type = type, .bits = bits}); }

Scalar constant(DType type, double value) {
  return cast(type, constant_bits(DType::f64, std::bit_cast<uint64_t>(value)));
}

Scalar integer_constant(DType type, int64_t value) {
  return cast(type, constant_bits(DType::i64, static_cast<uint64_t>(value)));
}

Scalar index_value(const sym::Expr& value) {
  return make({.op = ScalarOp::index, .type = DType::i64, .indices = {value}});
}

std::optional<sym::Expr> as_index(const Scalar& value) {
  if (value->op == ScalarOp::index) return value->indices[0];
  if (is_constant(value) && value->type == DType::i64) return static_cast<int64_t>(value->bits);
  return std::nullopt;
}

Scalar load(int source, DType type, std::vector<sym::Expr> indices) {
  return indirect_load(source, type, std::move(indices), {});
}

Scalar guarded_load(int source, std::vector<sym::Expr> indices, std::vector<sym::Expr> guards,
                    const Scalar& fill) {
  if (!is_constant(fill)) internal_error("a load's fill must be a constant");
  return make({.op = ScalarOp::load,
               .type = fill->type,
               .indices = std::move(indices),
               .guards = std::move(guards),
               .source = source,
               .bits = fill->bits});
}

Scalar indirect_load(int source, DType type, std::vector<sym::Expr> indices,
                     std::vector<Scalar> checked) {
  return make({.op = ScalarOp::load,
               .type = type,
               .operands = std::move(checked),
               .indices = std::move(indices),
               .source = source});
}

sym::Expr data_index(int position) { return sym::symbol("d" + std::to_string(position)); }

Scalar checked_index(const Scalar& value, const sym::Expr& extent, int site) {
  return make({.op = ScalarOp::checked_index,
               .type = DType::i64,
               .operands = {cast(DType::i64, value)},
               .indices = {extent},
               .source = site});
}

Scalar cast(DType type, const Scalar& value) {
  return make({.op = ScalarOp::cast, .type = type, .operands = {value}});
}

Scalar bitcast(DType type, const Scalar& value) {
  return make({.op = ScalarOp::bitcast, .type = type, .operands = {value}});
}

Scalar choose(const sym::Expr& position, std::vector<Scalar> choices) {
  const DType type = choices.at(0)->type;
  return make({.op = ScalarOp::choose,
               .type = type,
               .operands = std::move(choices),
               .indices = {position}});
}

Scalar apply(ScalarOp op, std::vector<Scalar> operands) {
  const DType type = operands.back()->type;
  if (is_narrow(type) && op != ScalarOp::select) {
    internal_error("there is no arithmetic on {}", short_name(type));
  }
  for (size_t i = op == ScalarOp::select ? 1 : 0; i < operands.size(); ++i) {
    if (operands[i]->type != type) {
      internal_error("an operation mixes {} and {}", short_name(operands[i]->type),
                     short_name(type));
    }
  }
  return make({.op = op,
               .type = is_comparison(op) ? DType::boolean : type,
               .operands = std::move(operands)});
}

Scalar holds(const sym::Expr& condition) {
  return apply(ScalarOp::less_equal, {index_value(0), index_value(condition)});
}

Scalar operator+(const Scalar& a, const Scalar& b) { return apply(ScalarOp::add, {a, b}); }
Scalar operator-(const Scalar& a, const Scalar& b) { return apply(ScalarOp::sub, {a, b}); }
Scalar operator*(const Scalar& a, const Scalar& b) { return apply(ScalarOp::mul, {a, b}); }
Scalar operator/(const Scalar& a, const Scalar& b) { return apply(ScalarOp::div, {a, b}); }

Scalar select(const Scalar& condition, const Scalar& then, const Scalar& otherwise) {
  return apply(ScalarOp::select, {condition, then, otherwise});
}

bool same(const Scalar& a, const Scalar& b) {
  Pairs compared;
  return same_nodes(a, b, compared);
}

void visit(const Scalar& root, const std::function<void(const Scalar&)>& visitor) {
  std::unordered_set<const ScalarNode*> seen;
  visit_once(root, seen, visitor);
}

Scalar rewrite(const Scalar& root, const std::function<Scalar(ScalarNode)>& rewriter) {
  std::unordered_map<const ScalarNode*, Scalar> rewritten;
  std::unordered_multimap<uint64_t, Scalar> distinct;
  visit(root, [&](const Scalar& old) {
    ScalarNode node = *old;
    for (Scalar& operand : node.operands) operand = rewritten.at(operand.get());
    Scalar result = rewriter(std::move(node));
    const auto [first, last] = distinct.equal_range(result->hash);
    const auto twin =
        std::find_if(first, last, [&](const auto& entry) { return same(entry.second, result); });
    if (twin == last) {
      distinct.emplace(result->hash, result);
    } else {
      result = twin->second;
    }
    rewritten.emplace(old.get(), std::move(result));
  });
  return rewritten.at(root.get());
}

Scalar map_indices(const Scalar& root, const std::function<sym::Expr(const sym::Expr&)>& map) {
  return rewrite(root, [&](ScalarNode node) {
    for (sym::Expr& index : node.indices) index = map(index);
    for (sym::Expr& guard : node.guards) guard = map(guard);
    return make(std::move(node));
  });
}

Scalar substitute(const Scalar& root, const sym::Substitution& substitution) {
  return map_indices(root,
                     [&](const sym::Expr& index) { return sym::substitute(index, substitution); });
}

std::vector<Scalar> loads_in(const Scalar& root) {
  std::vector<Scalar> loads;
  visit(root, [&](const Scalar& node) {
    if (node->op == ScalarOp::load) loads.push_back(node);
  });
  return loads;
}

bool depends_on(const Scalar& root, std::string_view symbol) {
  bool found = false;
  visit(root, [&](const Scalar& node) {
    for (const sym::Expr& index : node->indices) found = found || sym::depends_on(index, symbol);
    for (const sym::Expr& guard : node->guards) found = found || sym::depends_on(guard, symbol);
  });
  return found;
}

Scalar identity(Reducer reducer, DType type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (reducer) {
    case Reducer::sum:
      return constant(type, 0);
    case Reducer::product:
      return constant(type, 1);
    case Reducer::min:
      return constant(type, infinity);
    case Reducer::max:
      return constant(type, type == DType::boolean ? 0 : -infinity);
    case Reducer::none:
      break;
  }
  internal_error("only a reducer has an identity");
}

Scalar combine(Reducer reducer, const Scalar& a, const Scalar& b) {
  return reducer == Reducer::none ? b : apply(operation_of(reducer), {a, b});
}

}  // namespace anyshape::tensor
