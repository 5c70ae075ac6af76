#include "graph/quantize/exact_halves.h"

#include <algorithm>
#include <cstring>

#include "graph/analysis/access.h"

namespace anyshape::graph {

using tensor::OpKind;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

bool is_bfloat16(uint32_t bits) { return (bits & 0xffffU) == 0; }

bool is_float16(uint32_t bits) {
  if ((bits & 0x7fffffffU) == 0) return true;
  const int exponent = static_cast<int>(bits >> 23U & 0xffU) - 127;
  // Below 2⁻¹⁴ each halving loses a further bit.
  const unsigned dropped = 13 + std::max(-14 - exponent, 0);
  return exponent <= 15 && exponent >= -24 && (bits & ((1U << dropped) - 1)) == 0;
}

DType type_of_constant(const Bytes& data) {
  bool fits_bfloat16 = true;
  bool fits_float16 = true;
  for (size_t at = 0; at < data.size && (fits_bfloat16 || fits_float16); at += sizeof(float)) {
    uint32_t bits = 0;
    std::memcpy(&bits, data.data + at, sizeof bits);
    fits_bfloat16 = fits_bfloat16 && is_bfloat16(bits);
    fits_float16 = fits_float16 && is_float16(bits);
  }
  return fits_bfloat16 ? DType::bf16 : fits_float16 ? DType::f16 : DType::f32;
}

DType exact_type(const tensor::Function& function, const Scalar& value) {
  if (value->op == ScalarOp::cast && is_16_bit_float(value->operands[0]->type)) {
    return value->operands[0]->type;
  }
  if (value->op != ScalarOp::load || value->bits != 0) return DType::f32;
  const tensor::Op* source = &function[value->source];
  while (source->kind == OpKind::reshape || source->kind == OpKind::view) {
    source = &function[source->operands[0]];
  }
  if (is_elementwise(*source)) return exact_type(function, source->body);
  return source->kind == OpKind::constant ? type_of_constant(source->data) : DType::f32;
}

}  // namespace

DType narrowest_exact_type(const tensor::Function& function, const Scalar& value,
                           const target::Target& target) {
  const DType type = exact_type(function, value);
  return type != DType::f16 || converts_float16(target) ? type : DType::f32;
}

}  // namespace anyshape::graph
