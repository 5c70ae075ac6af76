#include "tensor/verify.h"

#include <algorithm>

#include "base/error.h"
#include "module/host_routines.h"
#include "module/run_symbol.h"
#include "sym/prove.h"
#include "sym/text.h"
#include "tensor/eval/evaluate_compute.h"
#include "tensor/groups.h"
#include "tensor/statements.h"
#include "tensor/text/text.h"
#include "tensor/verify_control.h"

namespace anyshape::tensor {
namespace {

bool may_be_equal(const sym::Expr& a, const sym::Expr& b) {
  return sym::equal(a, b) != sym::Answer::no;
}

class OpVerifier : Verifier {
 public:
  OpVerifier(const Function& function, Value value, const Verifier& sizes)
      : Verifier(sizes), function_(function), value_(value), op_(function[value]) {}

  void run() {
    for (const Shape& list : {op_.shape, op_.reduction, op_.strides.value_or(Shape{})}) {
      for (const sym::Expr& expr : list) verify(expr);
    }
    for (const sym::Expr& extent : op_.shape) {
      require(extent.range().max >= 0, "an extent is negative");
    }
    require(!op_.strides || op_.strides->size() == op_.shape.size(),
            "it needs a stride for each axis");
    require(op_.vector_axis >= -1 && op_.vector_axis < op_.rank(), "its vector axis is no axis");
    for (const Value operand : op_.operands) verify_operand(operand);
    if (op_.fused_into != -1) {
      require(op_.kind == OpKind::compute, "only a compute can be fused");
      require(op_.fused_into > value_ && op_.fused_into < function_.size() &&
                  function_[op_.fused_into].fused_into == -1,
              "it must be fused into a later value, which is a kernel's result");
    }
    require(!op_.space || !space_name(*op_.space).empty(),
            "its memory_space is not host, device, workgroup or private");
    require(!op_.space || !is_statement(op_), "only a tensor has a memory_space");
    require(!op_.is_also_stored || op_.kind == OpKind::compute, "only a compute is also stored");
    verify_role();
    verify_group_kind();
    verify_kind();
  }

 private:
  void verify_role() const {
    if (op_.role == Role::none) return;
    require(op_.kind == OpKind::compute, "only a compute has a role");
    require(op_.fused_into == -1 || function_[op_.fused_into].group_kind != GroupKind::none,
            "it has a role in a group that has no kind");
    const bool reduces = op_.reducer != Reducer::none;
    if (is_contraction(op_.role)) {
      require(op_.reducer == Reducer::sum && op_.vector_axis >= 0,
              "its role needs a sum with a vector axis");
    } else if (op_.role == Role::reduction || op_.role == Role::prologue_reduction ||
               op_.role == Role::partial) {
      require(reduces, "its role needs a reduction");
    } else if (!is_statistic(op_.role)) {
      require(!reduces, "its role needs an elementwise compute");
    }
  }

  void verify_group_kind() const {
    if (op_.group_kind == GroupKind::none) return;
    require(op_.kind == OpKind::compute && op_.fused_into == -1,
            "only the compute that ends a group has its kind");
    const auto require_role = [&](Role role) {
      const auto has_it = [&](Value value) { return function_[value].role == role; };
      if (has_it(value_) || std::ranges::any_of(op_.operands, has_it)) return;
      fail(fmt::format("its group needs a stage with the role {}", role_name(role)));
    };
    switch (op_.group_kind) {
      case GroupKind::map:
        return require(op_.reducer == Reducer::none, "a map has no reduction");
      case GroupKind::stencil:
      case GroupKind::reduction:
        return require_role(Role::reduction);
      case GroupKind::contraction:
      case GroupKind::batched_contraction:
      case GroupKind::chain:
      case GroupKind::attention:
      case GroupKind::strips:
        return require_role(Role::contraction);
      case GroupKind::winograd_input:
        return require_role(Role::first_input_transform);
      case GroupKind::winograd:
        return require_role(Role::second_output_transform);
      case GroupKind::none:
      case GroupKind::rows:
      case GroupKind::generic:
        return;
    }
  }

  void verify_operand(Value operand) const {
    if (operand < 0 || operand >= value_) fail(fmt::format("%{} does not come before it", operand));
    const Value kernel = function_[operand].fused_into;
    if (kernel != -1 && kernel != value_ && kernel != op_.fused_into &&
        (!function_[operand].is_also_stored || value_ < kernel)) {
      fail(fmt::format("%{} exists only inside the kernel of %{}", operand, kernel));
    }
    if (op_.kind != OpKind::result && is_statement(function_[operand])) {
      fail(fmt::format("%{} is no tensor", operand));
    }
  }

  const Op& operand_of_type(size_t position, DType type) const {
    const Value operand = op_.operands[position];
    if (function_[operand].type != type) fail(fmt::format("%{} has another type", operand));
    return function_[operand];
  }

  const Op& only_operand() const {
    require(op_.operands.size() == 1, "it takes one operand");
    return operand_of_type(0, op_.type);
  }

  void verify_kind() {
    switch (op_.kind) {
      case OpKind::input:
        require(op_.operands.empty(), "it takes no operands");
        break;
      case OpKind::constant: {
        require(op_.operands.empty(), "it takes no operands");
        const auto shape = static_shape(op_.shape);
        require(shape && op_.data.size == element_count(*shape) * size_of(op_.type),
                "its data does not fit its shape");
        break;
      }
      case OpKind::compute:
        verify_compute();
        break;
      case OpKind::view:
        verify_view();
        break;
      case OpKind::alias:
        require(op_.strides.has_value(), "it needs strides");
        require(op_.operands.size() == 1, "it takes one operand");
        require(op_.type == function_[op_.operands[0]].type ||
                    (op_.type == DType::i32 && size_of(function_[op_.operands[0]].type) < 4),
                "it has neither the type of its operand, nor words of that");
        break;
      case OpKind::reshape:
        require(may_be_equal(sym::product(op_.shape), sym::product(only_operand().shape)),
                "it changes the number of elements");
        break;
      case OpKind::contiguous:
        verify_same_shape(only_operand().shape, -1);
        break;
      case OpKind::concat:
        verify_concat();
        break;
      case OpKind::alloc:
        if (!op_.operands.empty()) verify_same_shape(only_operand().shape, -1);
        break;
      case OpKind::insert:
        verify_insert();
        break;
      case OpKind::scatter:
        verify_scatter();
        break;
      case OpKind::scan:
        verify_axis();
        require(op_.reducer != Reducer::none, "it needs a reducer");
        verify_same_shape(only_operand().shape, -1);
        break;
      case OpKind::sort:
        verify_axis();
        require(op_.operands.size() == 1 && op_.type == DType::i64,
                "it takes one operand, and gives i64");
        verify_same_shape(function_[op_.operands[0]].shape, op_.axis);
        break;
      case OpKind::host_call:
        require(std::ranges::count(module::host_routine_names, op_.name) == 1,
                "it names no host routine");
        break;
      case OpKind::result:
      case OpKind::if_:
      case OpKind::loop:
      case OpKind::read_dim:
      case OpKind::define:
      case OpKind::check:
        verify_control(function_, value_, *this);
        break;
    }
  }

  void verify_axis() const {
    require(op_.axis >= 0 && op_.axis < op_.rank(), "its axis is no axis");
  }

  void verify_insert() const {
    require(op_.operands.size() == 2, "it takes two operands");
    verify_same_shape(operand_of_type(0, op_.type).shape, -1);
    const Op& part = operand_of_type(1, op_.type);
    require(part.rank() == op_.rank() && op_.map.size() == op_.shape.size(),
            "its part and its start need its own rank");
    for (const sym::Expr& start : op_.map) verify(start);
  }

  void verify_scatter() const {
    verify_axis();
    require(op_.operands.size() == 3, "it takes three operands");
    verify_same_shape(operand_of_type(0, op_.type).shape, -1);
    const Shape& positions = operand_of_type(1, DType::i64).shape;
    const Shape& updates = operand_of_type(2, op_.type).shape;
    require(updates.size() == op_.shape.size() &&
                std::equal(positions.begin(), positions.end(), updates.begin(), updates.end(),
                           may_be_equal),
            "its positions and updates need one shape, of its own rank");
  }

  void verify_same_shape(const Shape& shape, int except_axis) const {
    require(shape.size() == op_.shape.size(), "an operand has another rank");
    for (int axis = 0; axis < op_.rank(); ++axis) {
      if (axis != except_axis && !may_be_equal(shape[axis], op_.shape[axis])) {
        fail(fmt::format("an operand has another extent on axis {}", axis));
      }
    }
  }

  void verify_concat() const {
    require(!op_.operands.empty(), "it needs operands");
    verify_axis();
    sym::Expr joined;
    for (size_t position = 0; position < op_.operands.size(); ++position) {
      const Shape& shape = operand_of_type(position, op_.type).shape;
      verify_same_shape(shape, op_.axis);
      joined += shape[op_.axis];
    }
    require(may_be_equal(joined, op_.shape[op_.axis]), "its operands do not add up to its extent");
  }

  void declare_axes() {
    for (int axis = 0; axis < op_.rank(); ++axis) axes_[output_axis_name(axis)] = op_.shape[axis];
    int axis = 0;
    for (const sym::Expr& extent : op_.reduction) axes_[reduction_axis_name(axis++)] = extent;
    for (const auto& [name, extent] : axes_) symbols.insert(name);
  }

  // An axis symbol that was made for a shorter extent lets the simplifier assume too much.
  void verify_axes(const std::vector<sym::Expr>& exprs) const {
    for (const sym::Expr& expr : exprs) {
      sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
        const auto axis = axes_.find(symbol->name);
        if (axis == axes_.end() || symbol->operands.empty()) return;
        if (sym::less(symbol->operands[0], axis->second) == sym::Answer::yes) {
          fail(fmt::format("'{}' was made for the extent {}, not {}", symbol->name,
                           sym::to_string(symbol->operands[0]), sym::to_string(axis->second)));
        }
      });
    }
  }

  void verify_view() {
    require(op_.map.size() == only_operand().shape.size(),
            "it needs an index for each axis of its operand");
    declare_axes();
    for (const sym::Expr& index : op_.map) {
      verify(index);
      for (const auto& [name, extent] : axes_) {
        const auto stride = sym::stride_of(index, name);
        const bool is_affine = stride && std::none_of(axes_.begin(), axes_.end(), [&](auto& axis) {
                                 return sym::depends_on(*stride, axis.first);
                               });
        require(is_affine, "its map is not affine");
      }
    }
    verify_axes(op_.map);
  }

  void verify_compute() {
    require(op_.body != nullptr && op_.body->type == op_.type, "it needs a body of its own type");
    require(op_.reducer != Reducer::none || op_.reduction.empty(), "it needs a reducer");
    declare_axes();
    if (op_.reduction_bound) verify(*op_.reduction_bound);
    std::set<Value> loaded;
    verify(op_.body, [&](const ScalarNode& load) {
      verify_operand(load.source);
      const Op& source = function_[load.source];
      if (load.type != source.type || load.indices.size() != source.shape.size()) {
        fail(fmt::format("a load of %{} has the wrong type or rank", load.source));
      }
      loaded.insert(load.source);
    });
    require(
        std::is_permutation(loaded.begin(), loaded.end(), op_.operands.begin(), op_.operands.end()),
        "its operands are not the values that it loads, each once");
    visit(op_.body, [&](const Scalar& node) {
      verify_axes(node->indices);
      verify_axes(node->guards);
      const bool has_site = static_cast<size_t>(node->source) < function_.index_sites.size();
      require(node->op != ScalarOp::checked_index || has_site, "'checked' names an unknown site");
    });
  }

  const Function& function_;
  Value value_;
  const Op& op_;
  std::map<std::string, sym::Expr> axes_;
};

}  // namespace

void verify_body(const Function& function, Verifier& scope) {
  const std::string prefix = scope.place;
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    scope.place = fmt::format("{}%{} ({})", prefix, value, kind_name(op.kind));
    if (op.kind == OpKind::input || op.kind == OpKind::result) bind_symbols(op, scope);
    OpVerifier(function, value, scope).run();
    if (op.kind == OpKind::read_dim || op.kind == OpKind::define) bind_symbols(op, scope);
  }
  for (const Output& output : function.outputs) {
    scope.place = fmt::format("{}output '{}'", prefix, output.name);
    scope.require(output.value >= 0 && output.value < function.size() &&
                      !is_statement(function[output.value]),
                  "it names no value");
    scope.require(has_buffer(function[output.value]), "its value exists only in a kernel");
  }
}

void verify(const Function& function) {
  Verifier sizes;
  for (const Value input : function.inputs()) {
    sizes.place = fmt::format("%{} (input)", input);
    for (const sym::Expr& extent : function[input].shape) {
      sizes.require(extent.is_constant() || extent.is_symbol(),
                    "an extent is not a number or symbol");
      if (extent.is_symbol()) sizes.symbols.insert(extent.name());
    }
  }
  Verifier scope{.symbols = sizes.symbols};
  // The caller gives an input's strides too.
  for (const Value input : function.inputs()) {
    for (const sym::Expr& stride : function[input].strides.value_or(Shape{})) {
      sym::for_each_symbol(stride,
                           [&](const sym::Atom& atom) { scope.symbols.insert(atom->name); });
    }
  }
  scope.symbols.emplace(module::run_symbol);
  scope.symbols.emplace(module::entropy_symbol);
  verify_body(function, scope);
  for (const module::Check& check : function.checks) {
    sizes.place = fmt::format("the check \"{}\"", check.message);
    sizes.verify(check.condition);
    for (const sym::Expr& value : check.values) sizes.verify(value);
  }
}

}  // namespace anyshape::tensor
