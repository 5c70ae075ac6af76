#include "ptx/instructions/parts.h"

#include "ptx/instructions/lanewise.h"

namespace anyshape::ptx {

Register widened(Decoder& d, Type type, Register from, int index) {
  if (type == f64) return from;
  if (type == f32) return computed(d, [](float a) -> double { return a; }, {from});
  if (index == 1) from = computed(d, [](uint32_t a) { return a >> 16; }, {from});
  if (type.element() == f16)
    return computed(d, [](uint32_t a) { return value_of(f16, a); }, {from});
  if (type.element() != bf16) d.refuse("the type is not supported");
  return computed(d, [](uint32_t a) { return value_of(bf16, a); }, {from});
}

void narrow(Decoder& d, Register result, Type type, Register from, int rounding) {
  if (type == f64) return copy(d, result, from, 8);
  if (type == f32) return assign(d, result, [](double a) -> float { return a; }, {from}, rounding);
  if (type == f16) {
    assign(d, result, [](double a) -> uint16_t { return float_bits(f16, a); }, {from}, rounding);
  } else if (type == bf16) {
    assign(d, result, [](double a) -> uint16_t { return float_bits(bf16, a); }, {from}, rounding);
  } else {
    d.refuse("the type is not supported");
  }
}

Register flushed(Decoder& d, Register from) {
  return computed(d, [](uint32_t a) { return (a & 0x7f800000) == 0 ? a & 0x80000000 : a; }, {from});
}

Register saturated(Decoder& d, Register from) {
  return computed(d, [](double a) { return a > 1 ? 1.0 : a > 0 ? a : 0.0; }, {from});
}

void copy(Decoder& d, Register result, Register from, int bytes) {
  if (bytes == 8) return assign(d, result, [](uint64_t a) { return a; }, {from});
  assign(d, result, [](uint32_t a) { return a; }, {from});
}

void pack(Decoder& d, Register result, Register low, Register high) {
  assign(d, result, [](uint32_t a, uint32_t b) { return (a & 0xffff) | b << 16; }, {low, high});
}

}  // namespace anyshape::ptx
