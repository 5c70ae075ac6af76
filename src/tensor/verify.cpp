#include "tensor/verify.h"

#include <algorithm>

#include "base/error.h"
#include "sym/prove.h"
#include "sym/text.h"
#include "tensor/evaluate_compute.h"
#include "tensor/operations.h"
#include "tensor/text.h"

namespace anyshape::tensor {
namespace {

void verify_operation(const Verifier& verifier, const ScalarNode& node) {
  const Operation& operation = describe(node.op);
  const auto require = [&](bool condition, std::string_view problem) {
    if (!condition) verifier.fail(fmt::format("'{}' {}", operation.spelling, problem));
  };
  require(node.operands.size() == operation.operand_count, "has the wrong number of operands");
  const DType type = node.operands.back()->type;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const bool is_condition = node.op == ScalarOp::select && i == 0;
    require(node.operands[i]->type == (is_condition ? DType::boolean : type),
            "has an operand of the wrong type");
  }
  require(operation.domain != (is_float(type) ? Domain::integers : Domain::floats),
          "is not defined on the type of its operands");
  require(node.type == (operation.binding == Binding::comparison ? DType::boolean : type),
          "has the wrong type");
}

void verify_node(const Verifier& verifier, const ScalarNode& node) {
  const auto all_operands_are = [&](DType type) {
    return std::all_of(node.operands.begin(), node.operands.end(),
                       [&](const Scalar& operand) { return operand->type == type; });
  };
  const size_t operands = node.operands.size();
  const bool has_index = node.indices.size() == 1;
  switch (node.op) {
    case ScalarOp::constant:
      verifier.require(operands == 0, "a constant has operands");
      break;
    case ScalarOp::index:
      verifier.require(has_index && node.type == DType::i64, "an index must be one i64");
      break;
    case ScalarOp::load:
      verifier.require(all_operands_are(DType::i64), "an index from data must be an i64");
      break;
    case ScalarOp::cast:
      verifier.require(operands == 1, "a cast takes one operand");
      break;
    case ScalarOp::bitcast:
      verifier.require(operands == 1 && size_of(node.operands[0]->type) == size_of(node.type),
                       "a bitcast takes one operand of its own size");
      break;
    case ScalarOp::choose:
      verifier.require(has_index && operands > 0 && all_operands_are(node.type),
                       "'choose' takes a position, and choices of its own type");
      break;
    case ScalarOp::checked_index:
      verifier.require(has_index && operands == 1 && all_operands_are(DType::i64),
                       "'checked' takes an i64 and an extent");
      break;
    default:
      verify_operation(verifier, node);
  }
}

bool may_be_equal(const sym::Expr& a, const sym::Expr& b) {
  return sym::equal(a, b) != sym::Answer::no;
}

class OpVerifier : Verifier {
 public:
  OpVerifier(const Function& function, Value value, const Verifier& sizes)
      : Verifier{fmt::format("%{} ({})", value, kind_name(function[value].kind)), sizes.symbols},
        function_(function),
        value_(value),
        op_(function[value]) {}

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
    verify_kind();
  }

 private:
  void verify_operand(Value operand) const {
    if (operand < 0 || operand >= value_) fail(fmt::format("%{} does not come before it", operand));
    const Value kernel = function_[operand].fused_into;
    if (kernel != -1 && kernel != value_ && kernel != op_.fused_into) {
      fail(fmt::format("%{} exists only inside the kernel of %{}", operand, kernel));
    }
    if (op_.kind != OpKind::compute && function_[operand].type != op_.type) {
      fail(fmt::format("%{} has another type", operand));
    }
  }

  const Op& only_operand() const {
    require(op_.operands.size() == 1, "it takes one operand");
    return function_[op_.operands[0]];
  }

  void verify_kind() {
    switch (op_.kind) {
      default:
        internal_error("an unknown kind of operation");
      case OpKind::input:
        require(op_.operands.empty(), "it takes no operands");
        for (const sym::Expr& extent : op_.shape) {
          require(extent.is_constant() || extent.is_symbol(),
                  "an extent is not a number or symbol");
        }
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
        only_operand();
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
    }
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
    require(op_.axis >= 0 && op_.axis < op_.rank(), "its axis is no axis");
    sym::Expr joined;
    for (const Value operand : op_.operands) {
      verify_same_shape(function_[operand].shape, op_.axis);
      joined += function_[operand].shape[op_.axis];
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

void Verifier::fail(std::string_view problem) const { internal_error("{}: {}", place, problem); }

void Verifier::require(bool condition, std::string_view problem) const {
  if (!condition) fail(problem);
}

void Verifier::verify(const sym::Expr& expr) const {
  sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
    if (!symbols.contains(symbol->name)) fail(fmt::format("unknown symbol '{}'", symbol->name));
  });
}

void Verifier::verify(const Scalar& root,
                      const std::function<void(const ScalarNode&)>& verify_load) const {
  visit(root, [&](const Scalar& node) {
    verify_node(*this, *node);
    std::optional<Verifier> with_data;
    if (node->op == ScalarOp::load) {
      verify_load(*node);
      for (size_t i = 0; i < node->operands.size(); ++i) {
        if (!with_data) with_data = *this;
        with_data->symbols.insert(data_index(static_cast<int>(i)).name());
      }
    }
    const Verifier& scope = with_data ? *with_data : *this;
    for (const sym::Expr& index : node->indices) scope.verify(index);
    for (const sym::Expr& guard : node->guards) scope.verify(guard);
  });
}

void verify(const Function& function) {
  Verifier sizes;
  for (const Value input : function.inputs()) {
    for (const sym::Expr& extent : function[input].shape) {
      if (extent.is_symbol()) sizes.symbols.insert(extent.name());
    }
  }
  for (Value value = 0; value < function.size(); ++value) OpVerifier(function, value, sizes).run();
  for (const module::Check& check : function.checks) {
    sizes.place = fmt::format("the check \"{}\"", check.message);
    sizes.verify(check.condition);
    for (const sym::Expr& value : check.values) sizes.verify(value);
  }
  for (const Output& output : function.outputs) {
    sizes.place = fmt::format("output '{}'", output.name);
    sizes.require(output.value >= 0 && output.value < function.size(), "it names no value");
    sizes.require(function[output.value].fused_into == -1, "its value exists only in a kernel");
  }
}

}  // namespace anyshape::tensor
