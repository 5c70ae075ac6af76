#include "native/finalize/formulas.h"

#include <unordered_map>

#include "kernel/math/math.h"
#include "kernel/narrow.h"
#include "native/arithmetic.h"

namespace anyshape::native::finalizer {
namespace {

// One of the casts that kernel::expand_narrow_but_float16 keeps. An f16 is held as its bits.
Ir emit_float16_cast(const Code& code, const tensor::ScalarNode& cast, Ir operand) {
  if (cast.op == tensor::ScalarOp::bitcast) return operand;
  LLVMTypeRef half = LLVMHalfTypeInContext(code.context());
  if (cast.type == DType::f16) {
    Ir rounded = LLVMBuildFPTrunc(code.get(), operand, half, "");
    return LLVMBuildBitCast(code.get(), rounded, code.type(DType::u16), "");
  }
  return LLVMBuildFPExt(code.get(), LLVMBuildBitCast(code.get(), operand, half, ""),
                        code.type(DType::f32), "");
}

}  // namespace

tensor::Scalar Formulas::input(Ir value, DType type) {
  inputs_.push_back(value);
  return tensor::load(static_cast<int>(inputs_.size()) - 1, type, {});
}

Ir Formulas::emit(const tensor::Scalar& formula) const {
  const tensor::Scalar plain = kernel::expand_math(formula);
  const tensor::Scalar expanded = code_.converts_float16()
                                      ? kernel::expand_narrow_but_float16(plain)
                                      : kernel::expand_narrow(plain);
  std::unordered_map<const tensor::ScalarNode*, Ir> emitted;
  tensor::visit(expanded, [&](const tensor::Scalar& node) {
    Ir value = nullptr;
    if (node->op == tensor::ScalarOp::load) {
      value = inputs_[node->source];
    } else if (node->op == tensor::ScalarOp::constant) {
      value = code_.constant(code_.type(node->type), node->bits);
    } else if (node->type == DType::f16 || node->operands[0]->type == DType::f16) {
      value = emit_float16_cast(code_, *node, emitted.at(node->operands[0].get()));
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
