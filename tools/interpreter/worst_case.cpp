// The bounds are those of "Precision and Operation of SPIR-V Instructions", in the appendix on
// SPIR-V of the Vulkan specification.

#include "interpreter/worst_case.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/mix.h"
#include "tensor/arithmetic.h"

namespace anyshape::kernel::interpreter {
namespace {

using tensor::ScalarOp;

constexpr double unspecified = 12345;

uint64_t bits_of(DType type, double value) {
  return type == DType::f64 ? std::bit_cast<uint64_t>(value)
                            : std::bit_cast<uint32_t>(static_cast<float>(value));
}

uint64_t flushed(DType type, uint64_t bits) {
  if (type == DType::f32 && (bits & 0x7F800000) == 0) return bits & 0x80000000;
  if (type == DType::f64 && (bits & 0x7FF0000000000000) == 0) return bits & 0x8000000000000000;
  return bits;
}

// The number of 24 significant bits that is farthest from `exact` on one side, within `ulps`.
double farthest(double exact, double ulps, bool is_larger) {
  if (!std::isnormal(exact)) return exact;
  constexpr int fraction_bits = std::numeric_limits<float>::digits - 1;
  const double magnitude = std::abs(exact);
  // A power of 2 has the unit of the numbers below it.
  const double ulp = std::ldexp(1, std::ilogb(std::nextafter(magnitude, 0)) - fraction_bits);
  const double limit = magnitude + (is_larger ? ulps : -ulps) * ulp;
  if (std::isinf(limit)) return std::copysign(limit, exact);
  const double spacing = std::ldexp(1, std::ilogb(limit) - fraction_bits);
  const double steps = is_larger ? std::floor(limit / spacing) : std::ceil(limit / spacing);
  return std::copysign(steps * spacing, exact);
}

double worst_quotient(double a, double b, bool is_larger) {
  const bool is_specified = std::isfinite(a) && std::abs(b) >= 0x1p-126 && std::abs(b) <= 0x1p126;
  return is_specified ? farthest(a / b, 2.5, is_larger) : unspecified;
}

// Its precision is that of 1 / inversesqrt(x).
double worst_root(double x, bool is_larger) {
  if (x <= 0 || !std::isfinite(x)) return unspecified;
  return worst_quotient(1, farthest(1 / std::sqrt(x), 2, !is_larger), is_larger);
}

}  // namespace

uint64_t compute_worst_case(ScalarOp op, DType type, DType operand_type,
                            std::span<const uint64_t> operands) {
  if (!is_float(operand_type) || op == ScalarOp::bitcast || op == ScalarOp::select) {
    return tensor::compute_bits(op, type, operand_type, operands);
  }
  if (op == ScalarOp::multiply_add) {
    const uint64_t product = compute_worst_case(ScalarOp::mul, type, type, operands.first(2));
    return compute_worst_case(ScalarOp::add, type, type, std::array{product, operands[2]});
  }
  const std::array inputs{flushed(operand_type, operands.front()),
                          flushed(operand_type, operands.back())};
  if (op != ScalarOp::div && op != ScalarOp::sqrt) {
    return flushed(type, tensor::compute_bits(op, type, operand_type,
                                              std::span(inputs).first(operands.size())));
  }
  const double a = tensor::to_double(type, inputs[0]);
  const double b = tensor::to_double(type, inputs[1]);
  const bool is_larger = std::popcount(mix(mix(1, inputs[0]), inputs[1])) % 2 == 0;
  return flushed(type, bits_of(type, op == ScalarOp::div ? worst_quotient(a, b, is_larger)
                                                         : worst_root(a, is_larger)));
}

}  // namespace anyshape::kernel::interpreter
