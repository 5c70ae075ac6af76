#include "spirv/indices.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "base/error.h"
#include "spirv/arithmetic.h"

namespace anyshape::spirv {

bool fits_32_bits(int64_t value) {
  return value >= std::numeric_limits<int32_t>::min() &&
         value <= std::numeric_limits<int32_t>::max();
}

void Indices::define(const std::string& name, DType type, Id value) {
  define_lazily(name, type, [value] { return value; });
}

void Indices::define_lazily(const std::string& name, DType type, std::function<Id()> emit) {
  symbols_[name] = {type, std::move(emit), definitions_++};
}

const Indices::Symbol& Indices::symbol(const std::string& name) const {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) internal_error("a kernel uses '{}' without defining it", name);
  return found->second;
}

int Indices::age_of(const sym::Atom& atom) const {
  if (atom->kind == sym::AtomKind::symbol) return symbol(atom->name).age;
  int age = 0;
  sym::for_each_symbol(sym::Expr(atom),
                       [&](const sym::Atom& inner) { age = std::max(age, age_of(inner)); });
  return age;
}

DType Indices::type_of(const sym::Expr& expr) const {
  const auto is_wide = [&](const sym::Atom& atom) {
    if (atom->kind == sym::AtomKind::symbol) return symbol(atom->name).type == DType::i64;
    return std::ranges::any_of(
        atom->operands, [&](const sym::Expr& operand) { return type_of(operand) == DType::i64; });
  };
  for (const sym::Term& term : expr.terms()) {
    if (!fits_32_bits(term.coefficient) || std::ranges::any_of(term.factors, is_wide)) {
      return DType::i64;
    }
  }
  return fits_32_bits(expr.offset()) ? DType::i32 : DType::i64;
}

// Reassociates the sum: the terms that change least often come first, and the constant last. The
// accesses of an unrolled tile then share all but one addition, and the loop-invariant part can be
// hoisted.
Id Indices::value(const sym::Expr& expr, DType type) {
  std::multimap<std::pair<size_t, int>, Id> by_age;
  for (const sym::Term& term : expr.terms()) {
    int age = 0;
    for (const sym::Atom& factor : term.factors) age = std::max(age, age_of(factor));
    const Id addend = emit_term(term, type);
    by_age.emplace(std::pair(builder_.depth_of(addend), age), addend);
  }
  Id sum = 0;
  const auto add = [&](Id addend) {
    sum = sum == 0 ? addend : builder_.pure(spv::OpIAdd, type, {sum, addend});
  };
  for (const auto& entry : by_age) add(entry.second);
  if (sum == 0 || expr.offset() != 0) add(builder_.constant(type, expr.offset()));
  return sum;
}

Id Indices::emit_term(sym::Term term, DType type) {
  const auto youngest = std::ranges::max_element(
      term.factors, {}, [&](const sym::Atom& factor) { return age_of(factor); });
  const Id last = emit_atom(**youngest, type);
  term.factors.erase(youngest);
  if (term.factors.empty() && term.coefficient == 1) return last;
  const Id rest = term.factors.empty() ? builder_.constant(type, term.coefficient)
                                       : emit_term(std::move(term), type);
  return builder_.pure(spv::OpIMul, type, {last, rest});
}

Id Indices::emit_division(const sym::AtomNode& atom, DType type) {
  const bool is_remainder = atom.kind == sym::AtomKind::mod;
  const sym::Expr& dividend = atom.operands[0];
  const sym::Expr& divisor = atom.operands[1];
  const bool is_unsigned = dividend.range().min >= 0 && divisor.range().min >= 0;
  const Id a = value(dividend, type);
  const auto size = static_cast<uint64_t>(divisor.offset());
  if (divisor.is_constant() && std::has_single_bit(size)) {
    if (is_remainder) {
      return builder_.pure(spv::OpBitwiseAnd, type, {a, builder_.constant(type, size - 1)});
    }
    return builder_.pure(is_unsigned ? spv::OpShiftRightLogical : spv::OpShiftRightArithmetic, type,
                         {a, builder_.word(std::countr_zero(size))});
  }
  const Id zero = builder_.constant(type, 0);
  const Id one = builder_.constant(type, 1);
  const auto test = [&](spv::Op op, Id operand) {
    return builder_.pure(op, DType::boolean, {operand, zero});
  };
  Id b = value(divisor, type);
  // Both sides of a select are evaluated, so a divisor may be zero on the side that is not chosen.
  if (divisor.range().min < 1) b = builder_.select(type, test(spv::OpIEqual, b), one, b);
  const auto remainder_after = [&](Id quotient) {
    return builder_.pure(spv::OpISub, type, {a, builder_.pure(spv::OpIMul, type, {quotient, b})});
  };
  Id quotient = builder_.pure(is_unsigned ? spv::OpUDiv : spv::OpSDiv, type, {a, b});
  if (!is_unsigned) {
    const Id remainder = remainder_after(quotient);
    const Id signs = builder_.pure(spv::OpBitwiseXor, type, {remainder, b});
    const Id rounded_up =
        builder_.pure(spv::OpLogicalAnd, DType::boolean,
                      {test(spv::OpINotEqual, remainder), test(spv::OpSLessThan, signs)});
    quotient =
        builder_.pure(spv::OpISub, type, {quotient, builder_.select(type, rounded_up, one, zero)});
  }
  return is_remainder ? remainder_after(quotient) : quotient;
}

Id Indices::emit_atom(const sym::AtomNode& atom, DType type) {
  const std::vector<sym::Expr>& operands = atom.operands;
  switch (atom.kind) {
    case sym::AtomKind::symbol: {
      const Symbol& found = symbol(atom.name);
      return emit_cast(builder_, type, found.type, found.emit());
    }
    case sym::AtomKind::floor_div:
    case sym::AtomKind::mod:
      return emit_division(atom, type);
    case sym::AtomKind::min:
    case sym::AtomKind::max:
      return builder_.extended(atom.kind == sym::AtomKind::min ? GLSLstd450SMin : GLSLstd450SMax,
                               type, {value(operands[0], type), value(operands[1], type)});
    case sym::AtomKind::select:
      return builder_.pure(
          spv::OpSelect, type,
          {holds(operands[0], type), value(operands[1], type), value(operands[2], type)});
    case sym::AtomKind::broadcast:
      break;
  }
  const Id one = builder_.constant(type, 1);
  Id result = one;
  for (const sym::Expr& operand : operands) {
    const Id extent = value(operand, type);
    result = builder_.select(type, builder_.pure(spv::OpIEqual, DType::boolean, {extent, one}),
                             result, extent);
  }
  return result;
}

// The constant moves to the other side of the comparison, so that CSE shares the sum among the
// guards of an unrolled loop.
Id Indices::holds(const sym::Expr& guard, DType type) {
  const int64_t moved =
      fits_32_bits(guard.offset()) && fits_32_bits(-guard.offset()) ? guard.offset() : 0;
  return builder_.pure(spv::OpSGreaterThanEqual, DType::boolean,
                       {value(guard - moved, type), builder_.constant(type, -moved)});
}

Id Indices::all_hold(const std::vector<sym::Expr>& guards) {
  Id all = 0;
  // Many guards, as at an image's borders, are tested faster by ORing them and testing the sign
  // bit.
  const auto is_short = [&](const sym::Expr& guard) { return type_of(guard) == DType::i32; };
  if (guards.size() > 2 && std::ranges::all_of(guards, is_short)) {
    for (const sym::Expr& guard : guards) {
      const Id one = value(guard);
      all = all == 0 ? one : builder_.pure(spv::OpBitwiseOr, DType::i32, {all, one});
    }
    return builder_.pure(spv::OpSGreaterThanEqual, DType::boolean, {all, builder_.word(0)});
  }
  for (const sym::Expr& guard : guards) {
    const Id one = holds(guard, type_of(guard));
    all = all == 0 ? one : builder_.pure(spv::OpLogicalAnd, DType::boolean, {all, one});
  }
  return all;
}

}  // namespace anyshape::spirv
