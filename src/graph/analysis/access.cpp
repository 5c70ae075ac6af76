#include "graph/analysis/access.h"

#include <algorithm>
#include <cctype>

#include "tensor/statements.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Value;

namespace {

bool is_axis_or_data_index(std::string_view name) {
  return name.size() > 1 && std::string_view("ird").find(name[0]) != std::string_view::npos &&
         std::all_of(name.begin() + 1, name.end(), [](char c) { return std::isdigit(c) != 0; });
}

bool mentions_sizes(const Op& op) {
  if (!tensor::static_shape(op.shape) || !tensor::static_shape(op.reduction)) return true;
  bool found = false;
  const auto search = [&](const std::vector<sym::Expr>& exprs) {
    for (const sym::Expr& expr : exprs) {
      sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
        found = found || !is_axis_or_data_index(symbol->name);
      });
    }
  };
  search(op.map);
  if (op.body) {
    tensor::visit(op.body, [&](const Scalar& node) {
      search(node->indices);
      search(node->guards);
    });
  }
  return found;
}

std::optional<std::vector<int>> match_run(sym::Expr index, const sym::Expr& extent,
                                          const Op& consumer) {
  std::vector<int> run;
  sym::Expr stride = 1;
  while (index != 0) {
    int next = -1;
    for (const int axis : long_axes(consumer.shape)) {
      if (sym::stride_of(index, tensor::output_axis_name(axis)) == stride) next = axis;
    }
    if (next < 0 || stride == 0) return std::nullopt;
    run.insert(run.begin(), next);
    index = sym::substitute(index, {{tensor::output_axis_name(next), 0}});
    stride *= consumer.shape[next];
  }
  if (stride != extent) return std::nullopt;
  return run;
}

}  // namespace

bool is_elementwise(const Op& op) {
  return op.kind == OpKind::compute && op.reducer == tensor::Reducer::none;
}

bool is_index_map(const Op& op) {
  return is_elementwise(op) && op.body->op == ScalarOp::load && op.body->operands.empty();
}

std::vector<int> long_axes(const tensor::Shape& shape) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

int count_nodes(const Scalar& value) {
  int count = 0;
  tensor::visit(value, [&](const Scalar&) { ++count; });
  return count;
}

bool checks_indices(const Scalar& value) {
  bool found = false;
  tensor::visit(value,
                [&](const Scalar& node) { found = found || node->op == ScalarOp::checked_index; });
  return found;
}

bool uses_axis(const Scalar& value, int axis) {
  return tensor::depends_on(value, tensor::output_axis_name(axis));
}

bool uses_reduction_axis(const Scalar& value, int axis) {
  return tensor::depends_on(value, tensor::reduction_axis_name(axis));
}

int plain_axis(const sym::Expr& index, const Op& op) {
  if (!index.is_symbol()) return -1;
  for (int axis = 0; axis < op.rank(); ++axis) {
    if (index.name() == tensor::output_axis_name(axis)) return axis;
  }
  return -1;
}

bool is_affine(const sym::Expr& index, const Op& op) {
  std::vector<std::string> names;
  names.reserve(op.shape.size() + op.reduction.size());
  for (int axis = 0; axis < op.rank(); ++axis) names.push_back(tensor::output_axis_name(axis));
  for (int axis = 0; axis < std::ssize(op.reduction); ++axis) {
    names.push_back(tensor::reduction_axis_name(axis));
  }
  return std::all_of(names.begin(), names.end(), [&](const std::string& name) {
    const auto stride = sym::stride_of(index, name);
    return stride && std::none_of(names.begin(), names.end(), [&](const std::string& other) {
             return sym::depends_on(*stride, other);
           });
  });
}

std::vector<Scalar> loads_of(const Op& op, Value operand) {
  if (op.kind != OpKind::compute) return {};
  std::vector<Scalar> loads;
  for (const Scalar& load : tensor::loads_in(op.body)) {
    const auto is_twin = [&](const Scalar& other) { return tensor::same(load, other); };
    if (load->source == operand && std::none_of(loads.begin(), loads.end(), is_twin)) {
      loads.push_back(load);
    }
  }
  return loads;
}

Scalar leading_load(const Function& function, const Op& op) {
  Scalar best;
  int best_score = -1;
  for (const Scalar& load : tensor::loads_in(op.body)) {
    int score = function[load->source].kind == OpKind::constant ? 0 : 1;
    for (int axis = 0; axis < op.rank(); ++axis) score += uses_axis(load, axis) ? 2 : 0;
    for (int axis = 0; axis < std::ssize(op.reduction); ++axis) {
      score += uses_reduction_axis(load, axis) ? 2 : 0;
    }
    if (score > best_score) {
      best = load;
      best_score = score;
    }
  }
  return best;
}

int row_reduction_axis(const Function& function, const Op& op) {
  const std::vector<int> axes = long_axes(op.reduction);
  if (axes.empty() || op.vector_axis >= 0) return -1;
  const int innermost = tensor::innermost_axis(op);
  if (const Scalar leader = leading_load(function, op)) {
    const sym::Expr position =
        tensor::linear_index(leader->indices, tensor::strides_of(function[leader->source]));
    if (innermost >= 0 && sym::stride_of(position, tensor::output_axis_name(innermost)) == 1) {
      return -1;
    }
    for (const int axis : axes) {
      const bool is_long = op.reduction[axis].range().max >= 8 || innermost < 0;
      if (is_long && sym::stride_of(position, tensor::reduction_axis_name(axis)) == 1) return axis;
    }
  }
  return innermost >= 0 ? -1 : axes.back();
}

bool is_stencil(const Function& function, const Op& op) {
  return !long_axes(op.reduction).empty() && op.vector_axis < 0 &&
         row_reduction_axis(function, op) < 0;
}

std::optional<std::vector<int>> follow_axes(const Scalar& load, const Op& user,
                                            const std::vector<int>& axes) {
  std::vector<int> result;
  for (const int axis : axes) {
    const auto uses = [&](const sym::Expr& index) {
      return sym::depends_on(index, tensor::output_axis_name(axis));
    };
    const auto found = std::find_if(load->indices.begin(), load->indices.end(), uses);
    if (std::count_if(load->indices.begin(), load->indices.end(), uses) != 1 ||
        plain_axis(*found, user) != axis) {
      return std::nullopt;
    }
    result.push_back(static_cast<int>(found - load->indices.begin()));
  }
  return result;
}

std::optional<AxisRuns> match_runs(const Function& function, const Op& consumer, Value operand) {
  const std::vector<Scalar> loads = loads_of(consumer, operand);
  if (!is_elementwise(consumer) || loads.size() != 1 || !loads[0]->guards.empty()) {
    return std::nullopt;
  }
  AxisRuns runs;
  std::vector<int> used;
  for (int axis = 0; axis < function[operand].rank(); ++axis) {
    auto run = match_run(loads[0]->indices[axis], function[operand].shape[axis], consumer);
    if (!run) return std::nullopt;
    used.insert(used.end(), run->begin(), run->end());
    runs.push_back(std::move(*run));
  }
  std::sort(used.begin(), used.end());
  if (used != long_axes(consumer.shape)) return std::nullopt;
  return runs;
}

bool is_permutation(const AxisRuns& runs) {
  return std::all_of(runs.begin(), runs.end(), [](const auto& run) { return run.size() <= 1; });
}

Scalar compose(const tensor::ScalarNode& load, const Scalar& element) {
  const bool plain = load.guards.empty() && load.operands.empty();
  const sym::Substitution at = tensor::at_indices(load.indices);
  if (plain) return tensor::substitute(element, at);
  if (element->op != ScalarOp::load || !element->operands.empty()) return nullptr;
  if (!load.guards.empty() && !element->guards.empty() && load.bits != element->bits) {
    return nullptr;
  }
  tensor::ScalarNode result = load;
  result.source = element->source;
  result.indices.clear();
  for (const sym::Expr& index : element->indices) {
    result.indices.push_back(sym::substitute(index, at));
  }
  for (const sym::Expr& guard : element->guards) {
    result.guards.push_back(sym::substitute(guard, at));
    result.bits = element->bits;
  }
  return tensor::make(std::move(result));
}

Scalar guard_fixed_indices(const Function& function, tensor::ScalarNode load) {
  for (size_t axis = 0; axis < load.indices.size(); ++axis) {
    const sym::Expr& index = load.indices[axis];
    bool is_fixed = true;
    sym::for_each_symbol(index, [&](const sym::Atom& symbol) {
      is_fixed = is_fixed && !is_axis_or_data_index(symbol->name);
    });
    if (is_fixed) {
      load.guards.insert(load.guards.end(), {index, function[load.source].shape[axis] - 1 - index});
    }
  }
  return tensor::make(std::move(load));
}

std::vector<bool> find_constants(const Function& function) {
  std::vector<bool> constant;
  extend_constants(function, constant);
  return constant;
}

void extend_constants(const Function& function, std::vector<bool>& constant) {
  for (auto value = static_cast<Value>(constant.size()); value < function.size(); ++value) {
    const Op& op = function[value];
    constant.push_back(op.kind != OpKind::input && op.kind != OpKind::alloc &&
                       op.kind != OpKind::host_call && !tensor::is_statement(op) &&
                       std::all_of(op.operands.begin(), op.operands.end(),
                                   [&](Value operand) { return constant[operand]; }) &&
                       !mentions_sizes(op));
  }
}

}  // namespace anyshape::graph
