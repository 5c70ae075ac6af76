#include "graph/siblings.h"

#include <algorithm>
#include <map>

#include "graph/access.h"
#include "graph/contraction.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Shape;
using tensor::Value;

namespace {

// A convolution is left out: its epilogue, which a slice cannot take along, is worth more.
bool is_product_with_constant(const Op& op, const std::vector<bool>& constant) {
  const auto contraction = match_contraction(op);
  return contraction && op.reduction.size() == 1 && op.reduction[0].is_constant() &&
         contraction->batch_axes.empty() && contraction->column_axis == op.rank() - 1 &&
         op.shape.back().is_constant() && constant[contraction->columns->source] &&
         !constant[contraction->rows->source];
}

bool are_siblings(const Op& a, const Op& b) {
  return a.reduction == b.reduction && a.rank() == b.rank() &&
         std::equal(a.shape.begin(), a.shape.end() - 1, b.shape.begin()) &&
         tensor::same(a.body->operands[0], b.body->operands[0]);
}

// So that the first of some siblings can reach the weights of the last.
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

// The families of two or more, by their first member.
std::map<Value, std::vector<Value>> find_families(const Function& function) {
  const std::vector<bool> constant = find_constants(function);
  std::map<Value, std::vector<Value>> families;
  for (const tensor::Uses& uses : tensor::find_uses(function)) {
    std::vector<Value> firsts;
    for (const Value user : uses.users) {
      if (constant[user] || families.contains(user) ||
          !is_product_with_constant(function[user], constant)) {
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

// `first` is the first member in terms of `result`, where the constants have kept their places.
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

}  // namespace

void merge_sibling_products(Function& function) {
  tensor::rewrite_regions(function, merge_sibling_products);
  if (find_families(function).empty()) return;
  move_constants_first(function);
  const std::map<Value, std::vector<Value>> families = find_families(function);
  const Function old = function;
  struct Slice {
    Value merged = 0;
    sym::Expr start;
  };
  std::map<Value, Slice> slices;
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value value) {
    if (const auto family = families.find(value); family != families.end()) {
      Slice slice{add_merged(result, old, family->second, op), 0};
      for (const Value member : family->second) {
        slices[member] = slice;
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
