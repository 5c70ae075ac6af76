#include "onnx/shapes/symbolic.h"

#include <bit>
#include <cmath>
#include <limits>

#include "tensor/arithmetic.h"

namespace anyshape::onnx {
namespace {

using sym::Answer;
using sym::Expr;
using tensor::Scalar;
using tensor::ScalarOp;

Expr choose_by(const Expr& condition, const Expr& then, const Expr& otherwise, const Facts& facts) {
  const Answer answer = facts.holds(condition);
  if (answer == Answer::unknown) return sym::select(condition, then, otherwise);
  return answer == Answer::yes ? then : otherwise;
}

Expr truncated_quotient(const Expr& a, const Expr& b, Facts& facts) {
  facts.require(absolute(b) - 1, {"it divides by a size that is 0"});
  if (const auto exact = sym::exact_div(a, b)) return *exact;
  const auto by_positive = [&](const Expr& dividend, const Expr& divisor) {
    return choose_by(dividend, sym::floor_div(dividend, divisor),
                     -sym::floor_div(-dividend, divisor), facts);
  };
  if (facts.holds(b) == Answer::yes) return by_positive(a, b);
  return choose_by(b, by_positive(a, b), by_positive(-a, -b), facts);
}

/// Whether a float holds `value` without rounding, given that it holds the numerator.
bool is_exact(const Fraction& value) {
  const int64_t divisor = value.denominator.constant().value_or(0);
  return divisor > 0 && std::has_single_bit(static_cast<uint64_t>(divisor));
}

std::optional<Fraction> constant_fraction(double value) {
  for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (scaled == std::floor(scaled) && std::abs(scaled) < 0x1p24) {
      return Fraction{static_cast<int64_t>(scaled), denominator};
    }
  }
  return std::nullopt;
}

/// Whether `size` times `factor` outgrows a float at sizes that are usual, as samples times a
/// sampling rate do. The run then computes the product in floats.
bool soon_rounds(const Expr& size, const Expr& factor) {
  const int64_t magnitude = std::abs(factor.constant().value_or(0));
  return magnitude > 16 && size.range().max > (1 << 24) / magnitude;
}

/// Follows float arithmetic only while it is exact, which needs each of `numerators` to fit the 24
/// bits of a float. A quotient of two such numbers never rounds across a whole number.
std::optional<Fraction> follow_floats(const Scalar& value, std::vector<Expr>& numerators,
                                      Facts& facts) {
  if (!is_float(value->type)) {
    const auto integer = as_integer(value, facts);
    if (!integer) return std::nullopt;
    numerators.push_back(*integer);
    return Fraction{*integer};
  }
  if (value->op == ScalarOp::constant) {
    return constant_fraction(tensor::to_double(value->type, value->bits));
  }
  std::vector<Fraction> operands;
  for (const Scalar& operand : value->operands) {
    const auto fraction = follow_floats(operand, numerators, facts);
    if (!fraction) return std::nullopt;
    operands.push_back(*fraction);
  }
  const Fraction& a = operands.front();
  const Fraction& b = operands.back();
  if (value->op == ScalarOp::cast) return a;
  if (value->op == ScalarOp::neg) return Fraction{-a.numerator, a.denominator};
  if (value->op == ScalarOp::floor) return Fraction{sym::floor_div(a.numerator, a.denominator)};
  if (value->op == ScalarOp::ceil) return Fraction{sym::ceil_div(a.numerator, a.denominator)};
  if (!is_exact(a) || !is_exact(b)) return std::nullopt;
  const Expr left = a.numerator * b.denominator;
  const Expr right = b.numerator * a.denominator;
  Fraction result{0, a.denominator * b.denominator};
  if (value->op == ScalarOp::add) {
    result.numerator = left + right;
  } else if (value->op == ScalarOp::sub) {
    result.numerator = left - right;
  } else if (value->op == ScalarOp::mul) {
    result.numerator = a.numerator * b.numerator;
    if (soon_rounds(a.numerator, b.numerator) || soon_rounds(b.numerator, a.numerator))
      return std::nullopt;
  } else if (value->op == ScalarOp::div && facts.holds(right) == Answer::yes) {
    facts.require(right - 1, {"it divides by a size that is 0"});
    result = {left, right};
  } else {
    return std::nullopt;
  }
  numerators.push_back(result.numerator);
  return result;
}

std::optional<Expr> truncate_float(const Scalar& value, Facts& facts) {
  const auto fraction = as_fraction(value, facts);
  if (!fraction) return std::nullopt;
  return truncated_quotient(fraction->numerator, fraction->denominator, facts);
}

std::optional<Expr> integer_result(const tensor::ScalarNode& node, Facts& facts) {
  const bool is_bool = node.type == DType::boolean;
  if (node.op == ScalarOp::cast && is_float(node.operands[0]->type)) {
    const bool is_wide = node.type == DType::i64 || node.type == DType::i32;
    return is_wide ? truncate_float(node.operands[0], facts) : std::nullopt;
  }
  std::vector<Expr> operands;
  for (const Scalar& operand : node.operands) {
    const auto integer = as_integer(operand, facts);
    if (!integer) return std::nullopt;
    operands.push_back(*integer);
  }
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  const auto truth = [&](const Expr& condition) { return choose_by(condition, 1, 0, facts); };
  switch (node.op) {
    case ScalarOp::cast:
      return a;
    case ScalarOp::neg:
      return -a;
    case ScalarOp::abs:
      return absolute(a);
    case ScalarOp::add:
      return a + b;
    case ScalarOp::sub:
      return a - b;
    case ScalarOp::mul:
      return a * b;
    case ScalarOp::div:
      return truncated_quotient(a, b, facts);
    case ScalarOp::rem: {
      const Expr quotient = truncated_quotient(a, b, facts);
      const bool is_plain = facts.holds(a) == Answer::yes && facts.holds(b) == Answer::yes;
      return is_plain ? sym::mod(a, b) : a - b * quotient;
    }
    case ScalarOp::min:
      return facts.simplify(sym::min(a, b));
    case ScalarOp::max:
      return facts.simplify(sym::max(a, b));
    case ScalarOp::equal:
      if (facts.holds(a - b) == Answer::no || facts.holds(b - a) == Answer::no) return 0;
      return truth(equality(a, b));
    case ScalarOp::less:
      return truth(b - a - 1);
    case ScalarOp::less_equal:
      return truth(b - a);
    case ScalarOp::select:
      return choose_by(condition_of(a), operands[1], b, facts);
    case ScalarOp::bit_not:
      return is_bool ? truth(-condition_of(a) - 1) : -a - 1;
    case ScalarOp::bit_and:
      if (is_bool) return truth(sym::min(condition_of(a), condition_of(b)));
      break;
    case ScalarOp::bit_or:
      if (is_bool) return truth(sym::max(condition_of(a), condition_of(b)));
      break;
    case ScalarOp::bit_xor:
      if (is_bool) return absolute(a - b);
      break;
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace

Expr condition_of(const Expr& truth) {
  const sym::AtomNode* atom = truth.atom();
  if (atom != nullptr && atom->kind == sym::AtomKind::select && atom->operands[1] == 1 &&
      atom->operands[2] == 0) {
    return atom->operands[0];
  }
  return truth - 1;
}

std::optional<Expr> as_integer(const Scalar& element, Facts& facts) {
  if (is_float(element->type) || is_narrow(element->type)) return std::nullopt;
  if (element->op == ScalarOp::index) return element->indices[0];
  if (element->op == ScalarOp::constant) {
    const int64_t value = tensor::to_integer(element->type, element->bits);
    if (element->type == DType::u64 && value < 0) return std::nullopt;
    return value;
  }
  if (element->op != ScalarOp::cast || element->operands[0]->op != ScalarOp::index) {
    return std::nullopt;
  }
  const Expr& value = element->operands[0]->indices[0];
  if (element->type == DType::boolean) {
    const sym::Range range = value.range();
    return range.min >= 0 && range.max <= 1 ? value : choose_by(absolute(value) - 1, 1, 0, facts);
  }
  if (element->type != DType::i32) return std::nullopt;
  const Reason reason{"it holds the size {} in an int32", {value}};
  facts.require(std::numeric_limits<int32_t>::max() - value, reason);
  facts.require(value - std::numeric_limits<int32_t>::min(), reason);
  return value;
}

std::optional<Fraction> as_fraction(const Scalar& element, Facts& facts) {
  std::vector<Expr> numerators;
  auto fraction = follow_floats(element, numerators, facts);
  if (!fraction) return std::nullopt;
  for (const Expr& numerator : numerators) {
    facts.require((1 << 24) - absolute(numerator),
                  {"it computes a size in floats, which cannot hold {} exactly", {numerator}});
  }
  return fraction;
}

Scalar make_symbolic(tensor::ScalarNode node, Facts& facts) {
  Scalar made = tensor::make(std::move(node));
  if (made->operands.empty() || is_float(made->type)) return made;
  if (made->op == ScalarOp::cast && made->operands[0]->op == ScalarOp::index) return made;
  const auto result = integer_result(*made, facts);
  return result ? tensor::cast(made->type, tensor::index_value(*result)) : made;
}

}  // namespace anyshape::onnx
