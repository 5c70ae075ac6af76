// Moves between registers, and the conversion of addresses between spaces.

#include "ptx/instructions/families.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/parts.h"
#include "ptx/memory.h"

namespace anyshape::ptx {
namespace {

uint32_t part_bits(Decoder& d, Type type, const std::vector<Register>& parts) {
  const uint32_t bits = type.bits / parts.size();
  for (const Register part : parts) {
    if (8 * part.bytes < bits) d.refuse("a register of its vector is too narrow");
  }
  return bits;
}

void unpack(Decoder& d, Type type) {
  const std::vector<Register> parts = d.results(1);
  const uint32_t bits = part_bits(d, type, parts);
  const Register whole = d.source(type.bytes());
  if (parts.size() == 1) return copy(d, parts[0], whole, type.bytes());
  for (size_t i = 0; i < parts.size(); ++i) {
    // The high half of a 64-bit register is the next row.
    const Register word{static_cast<uint32_t>(whole.row + i * bits / 32), 4};
    const auto shift = [](uint32_t a, uint32_t count) { return a >> count; };
    assign(d, parts[i], shift, {word, d.constant(i * bits % 32)});
  }
}

void move(Decoder& d) {
  const Type type = d.type();
  if (d.is_next(Operand::vector)) return unpack(d, type);
  const Register result = d.result(type.bytes());
  if (!d.is_next(Operand::vector)) return copy(d, result, d.source(type.bytes()), type.bytes());

  const std::vector<Register> parts = d.sources(1);
  const uint32_t bits = type.bits / parts.size();
  if (parts.size() == 1) return copy(d, result, parts[0], parts[0].is_wide() ? 8 : 4);
  Register whole = d.constant(0);
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto insert = [](uint64_t low, uint32_t part, uint32_t at) {
      return (low & ((uint64_t{1} << at) - 1)) | uint64_t{part} << at;
    };
    whole = computed(d, insert, {whole, parts[i], d.constant(i * bits)});
  }
  copy(d, result, whole, type.bytes());
}

void convert_address(Decoder& d) {
  const bool is_from_generic = d.take("to");
  const uint64_t window = window_of(d.space());
  d.require("u64");
  const Register result = d.result(8);
  assign(d, result, [](uint64_t a, uint64_t b) { return a + b; },
         {d.source(8), d.constant(is_from_generic ? -window : window)});
}

}  // namespace

Opcodes move_opcodes() { return {{"mov", move}, {"cvta", convert_address}}; }

}  // namespace anyshape::ptx
