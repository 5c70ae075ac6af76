// Only a mask of −infinity lets keys be skipped. Under a large finite mask, a wholly masked row
// averages all the keys.

#include "graph/select/causal.h"

#include <cmath>

#include "graph/analysis/access.h"
#include "tensor/arithmetic.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarNode;
using tensor::ScalarOp;

namespace {

// How far inlining goes: from attention's product with the values back to the comparison in its
// mask, with room to spare.
constexpr int most_levels = 16;
constexpr int most_nodes = 200;

bool is_number(const Scalar& value, double number) {
  return value->op == ScalarOp::constant && is_float(value->type) &&
         tensor::to_double(value->type, value->bits) == number;
}

// `body` with the elementwise computes that vary along `k` written out.
Scalar expanded(const Function& function, Scalar body, const std::string& k) {
  for (int level = 0; level < most_levels && count_nodes(body) < most_nodes; ++level) {
    bool changed = false;
    body = tensor::rewrite(body, [&](ScalarNode node) {
      Scalar result = tensor::make(std::move(node));
      if (result->op != ScalarOp::load || !result->guards.empty() || !result->operands.empty() ||
          !is_elementwise(function[result->source]) || !tensor::depends_on(result, k)) {
        return result;
      }
      changed = true;
      return compose(*result, function[result->source].body);
    });
    if (!changed) break;
  }
  return body;
}

// The values of the reduction index `k` at which a comparison of indices changes its answer.
std::vector<sym::Expr> thresholds(const Scalar& body, const std::string& k) {
  std::vector<sym::Expr> found;
  tensor::visit(body, [&](const Scalar& node) {
    if (node->op != ScalarOp::less && node->op != ScalarOp::less_equal) return;
    const auto a = tensor::as_index(node->operands[0]);
    const auto b = tensor::as_index(node->operands[1]);
    if (!a || !b) return;
    const sym::Expr slack = *b - *a - (node->op == ScalarOp::less ? 1 : 0);
    const sym::Expr at_start = sym::substitute(slack, {{k, 0}});
    const auto stride = sym::stride_of(slack, k);
    if (stride == sym::Expr(-1)) found.push_back(at_start + 1);
    if (stride == sym::Expr(1)) found.push_back(-at_start);
  });
  return found;
}

// Folds −∞ + x to −∞ and 0 × x to 0, as if every unknown x were finite.
Scalar absorb(ScalarNode node) {
  const std::vector<Scalar>& operands = node.operands;
  const bool is_add = node.op == ScalarOp::add;
  if ((is_add || node.op == ScalarOp::sub) && is_number(operands[0], -INFINITY)) return operands[0];
  if (is_add && is_number(operands[1], -INFINITY)) return operands[1];
  const bool is_mul = node.op == ScalarOp::mul;
  if ((is_mul || node.op == ScalarOp::div) && is_number(operands[0], 0)) return operands[0];
  if (is_mul && is_number(operands[1], 0)) return operands[1];
  return tensor::make(std::move(node));
}

// Whether every term from the reduction index `first` on is the reducer's identity.
bool is_idle_from(const Op& op, const Scalar& body, const std::string& k, const sym::Expr& first) {
  const Scalar beyond =
      tensor::rewrite(tensor::substitute(body, {{k, first + sym::symbol(k)}}), absorb);
  return is_number(beyond, op.reducer == tensor::Reducer::sum ? 0 : -INFINITY);
}

bool has_minus_infinity(const Scalar& body) {
  bool found = false;
  tensor::visit(body, [&](const Scalar& node) { found = found || is_number(node, -INFINITY); });
  return found;
}

// Whether `bound` never falls along an output axis. A tile of rows can then take its last row's.
bool rises_with_rows(const sym::Expr& bound, const Op& op) {
  for (int axis = 0; axis < op.rank(); ++axis) {
    const auto stride = sym::stride_of(bound, tensor::output_axis_name(axis));
    if (!stride || !stride->is_constant() || stride->offset() < 0) return false;
  }
  return true;
}

}  // namespace

void bound_masked_reductions(Function& function) {
  tensor::rewrite_regions(function, bound_masked_reductions);
  const std::string k = tensor::reduction_axis_name(0);
  for (Op& op : function.ops) {
    const bool fits = op.reducer == tensor::Reducer::sum || op.reducer == tensor::Reducer::max;
    if (!fits || op.reduction.size() != 1 || !is_float(op.type)) continue;
    const Scalar body = expanded(function, op.body, k);
    // A factor of 0 is no mask: it hides no NaN.
    if (!has_minus_infinity(body)) continue;
    for (const sym::Expr& first : thresholds(body, k)) {
      if (rises_with_rows(first, op) && is_idle_from(op, body, k, first)) {
        // One term stays, so that a wholly masked row gives the NaN that it would have.
        op.reduction_bound = sym::max(first, 1);
      }
    }
  }
}

}  // namespace anyshape::graph
