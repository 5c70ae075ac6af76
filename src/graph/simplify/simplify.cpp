#include "graph/simplify/simplify.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>

#include "base/mix.h"
#include "graph/analysis/access.h"
#include "graph/analysis/axis_groups.h"
#include "graph/simplify/captures.h"
#include "sym/estimate.h"
#include "target/tuning/graph.h"
#include "tensor/eval/evaluate.h"
#include "tensor/quantized.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::ScalarNode;
using tensor::ScalarOp;
using tensor::Value;

namespace {

bool same_data(const Bytes& a, const Bytes& b) {
  if (a.size != b.size) return false;
  return a.size == 0 || a.data == b.data ||
         (a.size <= tuning::most_compared_bytes && std::memcmp(a.data, b.data, a.size) == 0);
}

// Equal checks of indices fail alike, so the first one can report for all.
Scalar without_sites(const Scalar& body) {
  if (!checks_indices(body)) return body;
  return tensor::rewrite(body, [](ScalarNode node) {
    if (node.op == ScalarOp::checked_index) node.source = 0;
    return tensor::make(std::move(node));
  });
}

bool same_op(const Op& a, const Op& b) {
  return a.kind == b.kind && a.type == b.type && a.shape == b.shape && a.strides == b.strides &&
         a.operands == b.operands && a.reducer == b.reducer && a.reduction == b.reduction &&
         a.map == b.map && a.axis == b.axis && a.descending == b.descending && a.space == b.space &&
         a.name == b.name && a.vector_axis == b.vector_axis && same_data(a.data, b.data) &&
         (a.kind != OpKind::compute || tensor::same(without_sites(a.body), without_sites(b.body)));
}

uint64_t hash_op(const Op& op) {
  uint64_t hash = op.body ? without_sites(op.body)->hash : static_cast<uint64_t>(op.kind);
  for (const sym::Expr& extent : op.shape) hash = mix(hash, extent.hash());
  for (const sym::Expr& index : op.map) hash = mix(hash, index.hash());
  for (const Value operand : op.operands) hash = mix(hash, operand);
  if (op.data.size > tuning::most_compared_bytes)
    return mix(hash, reinterpret_cast<uintptr_t>(op.data.data));
  return mix(hash, std::hash<std::string_view>()(op.data.text()));
}

bool is_unique(const Op& op) {
  return op.kind == OpKind::input || op.kind == OpKind::alloc || tensor::is_statement(op);
}

/// CSE by hashing: adds an operation to a function unless an equal one is there already.
class DistinctOps {
 public:
  Value add(Function& function, Op op) {
    const Value value = function.add(std::move(op));
    if (is_unique(function[value])) return value;
    const uint64_t hash = hash_op(function[value]);
    const auto [first, last] = values_.equal_range(hash);
    for (auto entry = first; entry != last; ++entry) {
      if (same_op(function[entry->second], function[value])) {
        function.ops.pop_back();
        return entry->second;
      }
    }
    values_.emplace(hash, value);
    return value;
  }

 private:
  std::unordered_multimap<uint64_t, Value> values_;
};

// The value of a load from a constant, if its index is constant or all elements are equal; else
// null.
Scalar known_element(const Op& source, const ScalarNode& load) {
  const size_t size = size_of(source.type);
  if (!load.guards.empty() || !load.operands.empty() || source.data.size == 0) return nullptr;
  const sym::Expr position =
      tensor::linear_index(load.indices, tensor::row_major_strides(source.shape));
  const size_t offset = position.is_constant() ? position.offset() * size : 0;
  if (offset >= source.data.size) return nullptr;
  const bool repeats =
      source.data.size <= tuning::most_compared_bytes &&
      std::memcmp(source.data.data, source.data.data + size, source.data.size - size) == 0;
  if (!position.is_constant() && !repeats) return nullptr;
  uint64_t bits = 0;
  std::memcpy(&bits, source.data.data + offset, size);
  return tensor::constant_bits(source.type, bits);
}

bool is_broadcast(const Op& view) {
  const std::vector<int> axes = long_axes(view.shape);
  return std::any_of(axes.begin(), axes.end(), [&](int axis) {
    return std::none_of(view.map.begin(), view.map.end(), [&](const sym::Expr& index) {
      return sym::depends_on(index, tensor::output_axis_name(axis));
    });
  });
}

class Simplifier {
 public:
  Value add(Function& function, Op op) {
    switch (op.kind) {
      case OpKind::compute:
        return add_compute(function, std::move(op));
      case OpKind::view:
        return add_view(function, std::move(op));
      case OpKind::reshape:
        return add_reshape(function, std::move(op));
      case OpKind::concat:
        return add_concat(function, std::move(op));
      case OpKind::insert:
      case OpKind::scatter:
      case OpKind::scan:
      case OpKind::sort:
        return fold_or_add(function, std::move(op));
      case OpKind::if_:
      case OpKind::loop:
        return add_regions(function, std::move(op));
      case OpKind::read_dim:
        return add_read_dim(function, std::move(op));
      default:
        return distinct_.add(function, std::move(op));
    }
  }

 private:
  Value fold_or_add(Function& function, Op op) {
    const Value value = distinct_.add(function, std::move(op));
    extend_constants(function, constant_);
    const Op& added = function[value];
    const double elements = sym::estimate(sym::product(added.shape));
    const bool foldable =
        constant_[value] && elements * size_of(added.type) < tuning::most_folded_bytes &&
        elements * sym::estimate(sym::product(added.reduction)) <= tuning::most_folded_iterations &&
        std::all_of(
            added.operands.begin(), added.operands.end(),
            [&](Value operand) { return function[operand].kind == OpKind::constant; });
    if (!foldable || tensor::dequantizes_weights(function, added)) return value;
    Op folded = tensor::constant_op(tensor::evaluate_constant(function, added));
    folded.origins = added.origins;
    return distinct_.add(function, std::move(folded));
  }

  // `load` with its producer folded into it, or null if that is impossible or would not pay.
  static Scalar look_through(const Function& function, const ScalarNode& load, const Op& user) {
    const Op& source = function[load.source];
    switch (source.kind) {
      case OpKind::constant:
        return known_element(source, load);
      case OpKind::view:
        return compose(load, tensor::load(function, source.operands[0], source.map));
      case OpKind::reshape: {
        const Op& operand = function[source.operands[0]];
        Scalar composed = compose(load, tensor::load(function, source.operands[0],
                                                     reshape_map(operand.shape, source.shape)));
        const auto affine = [&](const sym::Expr& index) { return is_affine(index, user); };
        const bool simple = load.operands.empty() &&
                            std::all_of(composed->indices.begin(), composed->indices.end(), affine);
        // A reshape that merges a broadcast axis, as grouped-query attention does, is folded even
        // if the indices are not affine. Otherwise the broadcast would be materialised.
        const bool repeats =
            operand.kind == OpKind::view && load.operands.empty() && is_broadcast(operand);
        return simple || repeats ? composed : nullptr;
      }
      case OpKind::compute: {
        const bool generated =
            is_elementwise(source) && source.operands.empty() && count_nodes(source.body) <= 4;
        return is_index_map(source) || generated ? compose(load, source.body) : nullptr;
      }
      default:
        return nullptr;
    }
  }

  static Scalar compose_loads(const Function& function, const Scalar& body, const Op& user) {
    return tensor::rewrite(body, [&](ScalarNode node) {
      Scalar result = tensor::make(std::move(node));
      while (result->op == ScalarOp::load) {
        Scalar through = look_through(function, *result, user);
        if (!through) break;
        result = std::move(through);
      }
      return result;
    });
  }

  Value add_compute(Function& function, Op op) {
    op.body = compose_loads(function, op.body, op);
    if (long_axes(op.reduction).empty()) {
      op.reducer = tensor::Reducer::none;
      op.reduction.clear();
    }
    const auto affine = [&](const sym::Expr& index) { return is_affine(index, op); };
    if (is_index_map(op) && op.body->guards.empty() &&
        std::all_of(op.body->indices.begin(), op.body->indices.end(), affine)) {
      Op view = tensor::view_op(function, op.body->source, op.shape, op.body->indices);
      view.origins = std::move(op.origins);
      return add_view(function, std::move(view));
    }

    // Each axis that the body does not use is computed once and broadcast. Its extent becomes
    // min(extent, 1) rather than 1, since the loads may be out of bounds when the result is empty.
    const tensor::Shape shape = op.shape;
    std::vector<sym::Expr> map = tensor::output_axes(shape);
    for (const int axis : long_axes(shape)) {
      if (uses_axis(op.body, axis) || shape[axis].range().max <= 1) continue;
      op.shape[axis] = sym::min(shape[axis], 1);
      map[axis] = 0;
    }
    if (op.shape == shape) return fold_or_add(function, std::move(op));
    const std::vector<std::string> origins = op.origins;
    Op view = tensor::view_op(function, fold_or_add(function, std::move(op)), shape, map);
    view.origins = origins;
    return add_view(function, std::move(view));
  }

  Value add_view(Function& function, Op op) {
    if (const Op& inner = function[op.operands[0]]; inner.kind == OpKind::view) {
      const sym::Substitution at = tensor::at_indices(op.map);
      op.map.clear();
      for (const sym::Expr& index : inner.map) op.map.push_back(sym::substitute(index, at));
      op.operands = inner.operands;
    }
    const Value operand = op.operands[0];
    if (op.shape == function[operand].shape && op.map == tensor::output_axes(op.shape)) {
      return operand;
    }
    return distinct_.add(function, std::move(op));
  }

  Value add_reshape(Function& function, Op op) {
    if (function[op.operands[0]].kind == OpKind::reshape) {
      op.operands = function[op.operands[0]].operands;
    }
    // A reshape that only splits axes is a view under any layout. The others are left to
    // lower_reshape.
    std::vector<sym::Expr> map = reshape_map(function[op.operands[0]].shape, op.shape);
    if (std::all_of(map.begin(), map.end(),
                    [&](const sym::Expr& index) { return is_affine(index, op); })) {
      op.kind = OpKind::view;
      op.map = std::move(map);
      return add_view(function, std::move(op));
    }
    return fold_or_add(function, std::move(op));
  }

  Value add_concat(Function& function, Op op) {
    std::vector<Value> parts = op.operands;
    std::erase_if(parts, [&](Value part) { return function[part].shape[op.axis] == 0; });
    if (parts.size() <= 1) return parts.empty() ? op.operands[0] : parts[0];
    op.operands = std::move(parts);
    return fold_or_add(function, std::move(op));
  }

  Value add_regions(Function& function, Op op) {
    extend_constants(function, constant_);
    sink_captures(function, constant_, op);
    tensor::rewrite_regions(op, simplify);
    remove_unused_captures(op);
    return function.add(std::move(op));
  }

  static Value add_read_dim(Function& function, Op op) {
    const Op& source = function[op.operands[0]];
    if (source.kind != OpKind::constant) return function.add(std::move(op));
    std::vector<int64_t> values(op.binds.size());
    if (!values.empty()) std::memcpy(values.data(), source.data.data, source.data.size);
    return function.add(tensor::define_op(op.binds, {values.begin(), values.end()}));
  }

  DistinctOps distinct_;
  std::vector<bool> constant_;
};

}  // namespace

void simplify(Function& function) {
  tensor::remove_dead_ops(function);
  Simplifier simplifier;
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value) {
    return simplifier.add(result, std::move(op));
  });
  tensor::remove_dead_ops(function);
}

void share_equal_ops(Function& function) {
  DistinctOps distinct;
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value) {
    return distinct.add(result, std::move(op));
  });
  tensor::remove_dead_ops(function);
}

bool same_work(const Function& function, Value a, Value b) {
  std::set<std::pair<Value, Value>> compared;
  for (std::vector pending{std::pair(a, b)}; !pending.empty();) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    if (x == y || !compared.emplace(x, y).second) continue;
    const Op& first = function[x];
    const Op& second = function[y];
    if (is_unique(first) || first.operands.size() != second.operands.size()) return false;
    const auto counterpart = [&](Value operand) {
      return first.operands[std::ranges::find(second.operands, operand) - second.operands.begin()];
    };
    if (!same_op(first, tensor::with_operands(second, counterpart))) return false;
    for (const Value operand : second.operands) pending.emplace_back(counterpart(operand), operand);
  }
  return true;
}

}  // namespace anyshape::graph
