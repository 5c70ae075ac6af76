#include "native/indices.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace anyshape::native {

bool Indices::KeyOrder::operator()(const Key& a, const Key& b) const {
  if (a.first != b.first) return std::less<>()(a.first, b.first);
  if (a.second.hash() != b.second.hash()) return a.second.hash() < b.second.hash();
  return compare(a.second, b.second) < 0;
}

void Indices::enter(Ir entrance) {
  scopes_.back().exit = entrance;
  scopes_.emplace_back();
}

void Indices::leave() {
  scopes_.pop_back();
  scopes_.back().exit = nullptr;
}

const Indices::Symbol& Indices::symbol(const std::string& name) const {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) internal_error("a kernel uses '{}' without defining it", name);
  return found->second;
}

int Indices::depth_of(const sym::Expr& expr) const {
  int deepest = 0;
  sym::for_each_symbol(
      expr, [&](const sym::Atom& atom) { deepest = std::max(deepest, symbol(atom->name).depth); });
  return deepest;
}

Ir Indices::emit_at(int depth, const std::function<Ir()>& emit) {
  Ir place = scopes_[depth].exit;
  if (place == nullptr || place == insert_before_) return emit();
  LLVMBasicBlockRef block = LLVMGetInsertBlock(builder_.get());
  Ir previous = std::exchange(insert_before_, place);
  LLVMPositionBuilderBefore(builder_.get(), place);
  Ir result = emit();
  insert_before_ = previous;
  LLVMPositionBuilder(builder_.get(), block, previous);
  return result;
}

void Indices::define(const std::string& name, Ir value, int depth) {
  const auto old = symbols_.find(name);
  if (old != symbols_.end() && old->second.value == value && old->second.depth == depth) return;
  for (int level = old == symbols_.end() ? this->depth() + 1 : old->second.depth;
       level <= this->depth(); ++level) {
    std::erase_if(scopes_[level].known,
                  [&](const auto& entry) { return sym::depends_on(entry.first.second, name); });
  }
  symbols_[name] = {value, depth};
}

void Indices::set_lanes(const std::string& name, int lanes) {
  lane_ = name;
  lanes_ = lanes;
  if (lanes > 1) define(name, builder_.ramp(DType::i64, 1, lanes), 0);
}

bool Indices::varies(const sym::Expr& expr) const {
  bool found = false;
  sym::for_each_symbol(expr, [&](const sym::Atom& atom) {
    found = found || Builder::lanes_of(symbol(atom->name).value) > 1;
  });
  return found;
}

bool Indices::depends_only_on_lane(const sym::Expr& expr) const {
  bool only = true;
  sym::for_each_symbol(expr, [&](const sym::Atom& atom) { only = only && atom->name == lane_; });
  return only;
}

std::optional<Indices::Ramp> Indices::as_ramp(const sym::Expr& expr) const {
  if (!varies(expr)) return Ramp{expr, 0};
  const auto step = sym::stride_of(expr, lane_);
  if (!step) return std::nullopt;
  const sym::Expr first = sym::substitute(expr, {{lane_, 0}});
  if (varies(first) || varies(*step)) return std::nullopt;
  return Ramp{first, *step};
}

Ir Indices::once(const Key& key, const std::function<Ir()>& emit) {
  const int level = depth_of(key.second);
  const auto found = scopes_[level].known.find(key);
  if (found != scopes_[level].known.end()) return found->second;
  Ir result = emit_at(level, emit);
  scopes_[level].known.emplace(key, result);
  return result;
}

sym::Expr Indices::outer_part(const sym::Expr& expr, int depth) const {
  std::vector<sym::Term> terms;
  for (const sym::Term& term : expr.terms()) {
    if (depth_of(sym::Expr({term}, 0)) <= depth) terms.push_back(term);
  }
  return {std::move(terms), 0};
}

Ir Indices::value(const sym::Expr& expr) {
  if (expr.is_constant()) return builder_.int64(expr.offset());
  if (expr.is_symbol()) return symbol(expr.name()).value;
  return once({nullptr, expr}, [&] { return emit_sum(expr); });
}

Ir Indices::emit_sum(const sym::Expr& expr) {
  if (expr.offset() == 0 && expr.terms().size() == 1) return emit_term(expr.terms()[0]);
  sym::Expr first = expr - expr.offset();
  if (expr.offset() == 0) {
    first = outer_part(expr, depth_of(expr) - 1);
    if (first == 0) first = expr - sym::Expr({expr.terms().back()}, 0);
  }
  Ir left = value(first);
  return builder_.binary(LLVMAdd, left, value(expr - first));
}

Ir Indices::emit_term(sym::Term term) {
  if (term.coefficient == 1 && term.factors.size() == 1) return emit_atom(*term.factors[0]);
  const auto deepest = std::max_element(term.factors.begin(), term.factors.end(),
                                        [&](const sym::Atom& a, const sym::Atom& b) {
                                          return depth_of(sym::Expr(a)) < depth_of(sym::Expr(b));
                                        });
  Ir last = value(sym::Expr(*deepest));
  term.factors.erase(deepest);
  return builder_.binary(LLVMMul, last, value(sym::Expr({std::move(term)}, 0)));
}

Ir Indices::emit_quotient(const sym::Expr& dividend, const sym::Expr& divisor) {
  Ir a = value(dividend);
  const auto size = static_cast<uint64_t>(divisor.offset());
  if (divisor.is_constant() && std::has_single_bit(size)) {
    return builder_.binary(LLVMAShr, a, builder_.int64(std::countr_zero(size)));
  }
  // A hoisted division may run where the original would not have, so it must not trap.
  Ir b = value(divisor);
  if (!divisor.is_constant()) {
    b = builder_.select(builder_.compare(LLVMIntEQ, b, builder_.int64(0)), builder_.int64(1), b);
  }
  if (dividend.range().min >= 0 && divisor.range().min >= 0) return builder_.binary(LLVMUDiv, a, b);
  Ir remainder = builder_.binary(LLVMSRem, a, b);
  Ir rounded_up = builder_.binary(
      LLVMAnd, builder_.compare(LLVMIntNE, remainder, builder_.int64(0)),
      builder_.compare(LLVMIntSLT, builder_.binary(LLVMXor, remainder, b), builder_.int64(0)));
  Ir quotient = builder_.binary(LLVMSDiv, a, b);
  return builder_.select(rounded_up, builder_.binary(LLVMSub, quotient, builder_.int64(1)),
                         quotient);
}

Ir Indices::emit_atom(const sym::AtomNode& atom) {
  const std::vector<sym::Expr>& operands = atom.operands;
  switch (atom.kind) {
    case sym::AtomKind::symbol:
      return symbol(atom.name).value;
    case sym::AtomKind::floor_div:
      return emit_quotient(operands[0], operands[1]);
    case sym::AtomKind::mod: {
      Ir quotient = value(sym::Expr(sym::make_atom(sym::AtomKind::floor_div, operands)));
      Ir multiple = builder_.binary(LLVMMul, quotient, value(operands[1]));
      return builder_.binary(LLVMSub, value(operands[0]), multiple);
    }
    case sym::AtomKind::min:
      return builder_.elementwise("llvm.smin", {value(operands[0]), value(operands[1])});
    case sym::AtomKind::max:
      return builder_.elementwise("llvm.smax", {value(operands[0]), value(operands[1])});
    case sym::AtomKind::select: {
      Ir condition = holds(operands[0]);
      Ir then = value(operands[1]);
      return builder_.select(condition, then, value(operands[2]));
    }
    case sym::AtomKind::broadcast:
      break;
  }
  Ir result = builder_.int64(1);
  for (const sym::Expr& operand : operands) {
    Ir extent = value(operand);
    result =
        builder_.select(builder_.compare(LLVMIntEQ, extent, builder_.int64(1)), result, extent);
  }
  return result;
}

Ir Indices::holds(const sym::Expr& guard) {
  // The i64 constant 0 is never a base pointer, so as a key it marks the entries that are
  // conditions.
  return once({builder_.int64(0), guard}, [&] {
    constexpr int64_t far = 1 << 24;
    const auto ramp = as_ramp(guard);
    if (!ramp || ramp->step == 0 || !ramp->step.is_constant() ||
        std::abs(ramp->step.offset()) * lanes_ >= far) {
      return builder_.compare(LLVMIntSGE, value(guard - guard.offset()),
                              builder_.int64(-guard.offset()));
    }
    // The comparison is clamped and done in 32 bits, so that the mask's lanes are as narrow as the
    // data that it selects.
    Ir first = builder_.elementwise("llvm.smin", {value(ramp->first), builder_.int64(far)});
    first = builder_.elementwise("llvm.smax", {first, builder_.int64(-far)});
    return builder_.compare(LLVMIntSGE,
                            LLVMBuildTrunc(builder_.get(), first, builder_.type(DType::i32), ""),
                            builder_.ramp(DType::i32, -ramp->step.offset(), lanes_));
  });
}

Ir Indices::all_hold(const std::vector<sym::Expr>& guards) {
  std::vector<std::pair<int, Ir>> conditions;
  conditions.reserve(guards.size());
  for (const sym::Expr& guard : guards) conditions.emplace_back(depth_of(guard), holds(guard));
  std::stable_sort(conditions.begin(), conditions.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  Ir result = nullptr;
  for (const auto& entry : conditions) {
    result = result == nullptr ? entry.second : emit_at(entry.first, [&] {
      return builder_.binary(LLVMAnd, result, entry.second);
    });
  }
  return result;
}

Ir Indices::pointer(LLVMTypeRef element, Ir base, const sym::Expr& index) {
  if (index == 0) return base;
  if (index.offset() != 0) {
    return builder_.element_pointer(element, pointer(element, base, index - index.offset()),
                                    builder_.int64(index.offset()));
  }
  return once({base, index}, [&] {
    const sym::Expr outer = outer_part(index, depth_of(index) - 1);
    Ir start = pointer(element, base, outer);
    return builder_.element_pointer(element, start, value(index - outer));
  });
}

}  // namespace anyshape::native
