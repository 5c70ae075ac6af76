#include "graph/simplify/siblings.h"

#include <algorithm>
#include <map>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/quantize/narrow_panels.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Shape;
using tensor::Value;

namespace {

// Convolutions are excluded: an epilogue cannot be fused through a slice, and for them that loses
// more than merging gains. Narrow weights are excluded too, since their concat would be stored
// dequantised.
bool is_product_with_constant(const Function& function, const Op& op,
                              const std::vector<bool>& constant) {
  const auto contraction = match_contraction(op);
  return contraction && op.reduction.size() == 1 && op.reduction[0].is_constant() &&
         contraction->batch_axes.empty() && contraction->column_axis == op.rank() - 1 &&
         op.shape.back().is_constant() && constant[contraction->columns->source] &&
         !constant[contraction->rows->source] && !has_narrow_columns(function, op);
}

bool are_siblings(const Op& a, const Op& b) {
  return a.reduction == b.reduction && a.rank() == b.rank() &&
         std::equal(a.shape.begin(), a.shape.end() - 1, b.shape.begin()) &&
         tensor::same(a.body->operands[0], b.body->operands[0]);
}

// Moves the constants to the front of the function. The merged product takes the place of the first
// sibling, so all the siblings' weights must be defined before that.
void move_constants_first(Function& function) {
  const std::vector<bool> constant = find_constants(function);
  Function result{{}, function.outputs, function.checks, function.index_sites};
  std::vector<Value> renamed(function.size());
  for (const bool wanted : {true, false}) {
    for (Value value = 0; value < function.size(); ++value) {
      if (constant[value] != wanted) continue;
      renamed[value] = result.add(
          tensor::with_operands(function[value], [&](Value old) { return renamed[old]; }));
    }
  }
  for (tensor::Output& output : result.outputs) output.value = renamed[output.value];
  function = std::move(result);
}

// Each set of two or more siblings, keyed by its first member.
std::map<Value, std::vector<Value>> find_families(const Function& function) {
  const std::vector<bool> constant = find_constants(function);
  std::map<Value, std::vector<Value>> families;
  for (const tensor::Uses& uses : tensor::find_uses(function)) {
    std::vector<Value> firsts;
    for (const Value user : uses.users) {
      if (constant[user] || families.contains(user) ||
          !is_product_with_constant(function, function[user], constant)) {
        continue;
      }
      const auto first = std::find_if(firsts.begin(), firsts.end(), [&](Value other) {
        return are_siblings(function[other], function[user]);
      });
      if (first == firsts.end()) {
        firsts.push_back(user);
      } else if (auto& family = families[*first];
                 std::count(family.begin(), family.end(), user) == 0) {
        if (family.empty()) family.push_back(*first);
        family.push_back(user);
      }
    }
  }
  return families;
}

// Adds the merged product to `result`. `first` is the first sibling, with its operands renumbered
// for `result`; constants have the same numbers in both functions.
Value add_merged(Function& result, const Function& old, const std::vector<Value>& family,
                 Op first) {
  const int column_axis = first.rank() - 1;
  std::vector<Value> weights;
  for (auto member = family.rbegin(); member != family.rend(); ++member) {
    const Op& op = old[*member];
    const Shape shape{op.reduction[0], op.shape.back()};
    const Shape at = tensor::output_axes(shape);
    Op matrix = tensor::compute_op(
        shape,
        tensor::substitute(op.body->operands[1], {{tensor::reduction_axis_name(0), at[0]},
                                                  {tensor::output_axis_name(column_axis), at[1]}}));
    matrix.origins = op.origins;
    weights.insert(weights.begin(), result.add(std::move(matrix)));
    tensor::add_origins(first, op);
  }
  const Value joined = result.add(tensor::concat_op(result, weights, 1));
  first.shape.back() = result[joined].shape[1];
  first.body = first.body->operands[0] *
               tensor::load(result, joined,
                            {tensor::reduction_axis(0, first.reduction[0]),
                             tensor::output_axis(column_axis, first.shape.back())});
  return result.add(std::move(first));
}

// The load of the bias, if `user` only adds a constant row vector to `product`; else null.
tensor::Scalar bias_of(const Function& function, Value product, Value user,
                       const std::vector<bool>& constant) {
  if (user < 0) return nullptr;
  const Op& op = function[user];
  if (!is_elementwise(op) || op.body->op != tensor::ScalarOp::add ||
      op.shape != function[product].shape) {
    return nullptr;
  }
  const tensor::Scalar element = tensor::load(function, product, tensor::output_axes(op.shape));
  for (const int side : {0, 1}) {
    const tensor::Scalar& bias = op.body->operands[side];
    bool is_row = bias->op == tensor::ScalarOp::load && bias->operands.empty() &&
                  constant[bias->source] && tensor::same(op.body->operands[1 - side], element);
    for (int axis = 0; axis + 1 < op.rank(); ++axis) is_row = is_row && !uses_axis(bias, axis);
    if (is_row) return bias;
  }
  return nullptr;
}

// Adds `biases`, one for each member, to the merged product, where they become its epilogue.
Value add_biases(Function& result, Value merged, const Function& old,
                 const std::vector<std::pair<Value, tensor::Scalar>>& biases) {
  const Shape shape = result[merged].shape;
  const Shape at = tensor::output_axes(shape);
  std::vector<Value> rows;
  Op origins;
  for (const auto& [user, bias] : biases) {
    const Op& op = old[user];
    const sym::Substitution along{
        {tensor::output_axis_name(op.rank() - 1), tensor::output_axis(0, op.shape.back())}};
    rows.push_back(
        result.add(tensor::compute_op({op.shape.back()}, tensor::substitute(bias, along))));
    tensor::add_origins(origins, op);
  }
  const Value joined = result.add(tensor::concat_op(result, rows, 0));
  Op sum = tensor::compute_op(
      shape, tensor::load(result, merged, at) + tensor::load(result, joined, {at.back()}));
  sum.origins = std::move(origins.origins);
  return result.add(std::move(sum));
}

}  // namespace

void merge_sibling_products(Function& function) {
  tensor::rewrite_regions(function, merge_sibling_products);
  if (find_families(function).empty()) return;
  move_constants_first(function);
  const std::map<Value, std::vector<Value>> families = find_families(function);
  const Function old = function;
  const std::vector<bool> constant = find_constants(old);
  const std::vector<tensor::Uses> uses = tensor::find_uses(old);
  struct Slice {
    Value merged = 0;
    sym::Expr start;
  };
  std::map<Value, Slice> slices;
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value value) {
    if (const auto family = families.find(value); family != families.end()) {
      Slice slice{add_merged(result, old, family->second, op), 0};
      std::vector<std::pair<Value, tensor::Scalar>> biases;
      for (const Value member : family->second) {
        const Value user = uses[member].only_user();
        if (auto bias = bias_of(old, member, user, constant)) biases.emplace_back(user, bias);
      }
      const Value biased = biases.size() == family->second.size()
                               ? add_biases(result, slice.merged, old, biases)
                               : -1;
      for (const Value member : family->second) {
        slices[member] = slice;
        if (biased >= 0) slices[uses[member].only_user()] = {biased, slice.start};
        slice.start += old[member].shape.back();
      }
    }
    const auto slice = slices.find(value);
    if (slice == slices.end()) return result.add(std::move(op));
    Shape map = tensor::output_axes(op.shape);
    map.back() += slice->second.start;
    Op view = tensor::view_op(result, slice->second.merged, op.shape, map);
    view.origins = op.origins;
    return result.add(std::move(view));
  });
}

}  // namespace anyshape::graph
