#include "native/finalize/formulas.h"

#include <unordered_map>

#include "kernel/math.h"
#include "kernel/narrow.h"
#include "native/arithmetic.h"

namespace anyshape::native::finalizer {

tensor::Scalar Formulas::input(Ir value, DType type) {
  inputs_.push_back(value);
  return tensor::load(static_cast<int>(inputs_.size()) - 1, type, {});
}

Ir Formulas::emit(const tensor::Scalar& formula) const {
  const tensor::Scalar expanded = kernel::expand_narrow(kernel::expand_math(formula));
  std::unordered_map<const tensor::ScalarNode*, Ir> emitted;
  tensor::visit(expanded, [&](const tensor::Scalar& node) {
    Ir value = nullptr;
    if (node->op == tensor::ScalarOp::load) {
      value = inputs_[node->source];
    } else if (node->op == tensor::ScalarOp::constant) {
      value = code_.constant(code_.type(node->type), node->bits);
    } else {
      const Parts operands = map_parts(
          node->operands.size(), [&](size_t i) { return emitted.at(node->operands[i].get()); });
      value = emit_arithmetic(code_, node->op, node->type, node->operands.back()->type, operands);
    }
    emitted[node.get()] = value;
  });
  return emitted.at(expanded.get());
}

Ir emit_widened_float16(const Code& code, Ir bits) {
  Formulas formulas(code);
  return formulas.emit(tensor::cast(DType::f32, formulas.input(bits, DType::f16)));
}

Ir emit_rounded_float16(const Code& code, Ir value) {
  Formulas formulas(code);
  return formulas.emit(tensor::cast(DType::f16, formulas.input(value, type_of(value, false))));
}

}  // namespace anyshape::native::finalizer
