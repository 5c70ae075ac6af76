#include "native/finalize/dot_products.h"

namespace anyshape::native::finalizer {
namespace {

// A scalar is four packed bytes, the first lowest.
Parts elements_of(const Code& code, const Value& vector) {
  if (vector.parts.size() > 1) return vector.parts;
  return map_parts(4, [&](size_t byte) {
    return code.resize(code.binary(LLVMLShr, vector[0], code.int32(8 * byte)), 8);
  });
}

}  // namespace

Ir DotProducts::emit_dot(const Operation& operation, bool is_first_signed, bool is_second_signed,
                         int width) {
  const Value& first = operation.operands[0];
  const Value& second = operation.operands[1];
  if (first.parts.size() == 1 && is_second_signed && width == 32) {
    if (Ir dot = hooks_.add_dot_product(first[0], second[0], code_.int32(0))) {
      operands_[dot] = {first[0], second[0]};
      return dot;
    }
  }
  const Parts a = elements_of(code_, first);
  const Parts b = elements_of(code_, second);
  Ir sum = nullptr;
  for (size_t k = 0; k < a.size(); ++k) {
    Ir term = code_.binary(LLVMMul, code_.resize(a[k], width, is_first_signed),
                           code_.resize(b[k], width, is_second_signed));
    sum = k == 0 ? term : code_.binary(LLVMAdd, sum, term);
  }
  return sum;
}

std::optional<Parts> DotProducts::emit(const Operation& operation) {
  const spv::Op op = operation.op;
  const std::vector<Value>& operands = operation.operands;
  if (op == spv::OpIAdd && operation.type->part_count == 1) {
    for (const int side : {1, 0}) {
      const auto found = operands_.find(operands[side][0]);
      if (found == operands_.end()) continue;
      return Parts{
          hooks_.add_dot_product(found->second.first, found->second.second, operands[1 - side][0])};
    }
  }
  if (op < spv::OpSDot || op > spv::OpSUDotAccSat) return std::nullopt;
  const bool is_signed = op != spv::OpUDot && op != spv::OpUDotAccSat;
  Ir dot = emit_dot(operation, is_signed, op == spv::OpSDot || op == spv::OpSDotAccSat,
                    Code::width_of(operation.type->in_register));
  if (op < spv::OpSDotAccSat) return Parts{dot};
  return Parts{
      code_.elementwise(is_signed ? "llvm.sadd.sat" : "llvm.uadd.sat", {dot, operands[2][0]})};
}

}  // namespace anyshape::native::finalizer
