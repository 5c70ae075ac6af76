// Comparisons, and the choice by a predicate.

#include "ptx/instructions/families.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/parts.h"

namespace anyshape::ptx {
namespace {

// A comparison is the set of outcomes for which it holds.
constexpr uint32_t less = 1;
constexpr uint32_t equal = 2;
constexpr uint32_t greater = 4;
constexpr uint32_t unordered = 8;

uint32_t take_comparison(Decoder& d) {
  constexpr std::array<std::pair<std::string_view, uint32_t>, 18> comparisons{{
      {"eq", equal},
      {"ne", less | greater},
      {"lt", less},
      {"le", less | equal},
      {"gt", greater},
      {"ge", greater | equal},
      {"lo", less},
      {"ls", less | equal},
      {"hi", greater},
      {"hs", greater | equal},
      {"equ", equal | unordered},
      {"neu", less | greater | unordered},
      {"ltu", less | unordered},
      {"leu", less | equal | unordered},
      {"gtu", greater | unordered},
      {"geu", greater | equal | unordered},
      {"num", less | equal | greater},
      {"nan", unordered},
  }};
  for (const auto& [name, outcomes] : comparisons) {
    if (d.take(name)) return outcomes;
  }
  d.refuse("the comparison is not known");
}

void compare(Decoder& d, Register result, Type type, Register a, Register b, uint32_t outcomes) {
  const auto decode = [&]<typename T>(T) {
    const auto holds = [](T x, T y, uint32_t wanted) -> uint32_t {
      const uint32_t outcome = (x < y) * less | (x == y) * equal | (x > y) * greater;
      return ((outcome | (outcome == 0) * unordered) & wanted) != 0;
    };
    assign(d, result, holds, {a, b, d.constant(outcomes)});
  };
  if (type == f32) return decode(float{});
  return type == f64 ? decode(double{}) : with_integer(d, type, decode);
}

void combine(Decoder& d, Register result, std::string_view logic, Register a, Register b) {
  if (logic == "and") return assign(d, result, [](bool x, bool y) { return x && y; }, {a, b});
  if (logic == "or") return assign(d, result, [](bool x, bool y) { return x || y; }, {a, b});
  assign(d, result, [](bool x, bool y) { return x != y; }, {a, b});
}

// The second result is the complement or, for a pair of floats, the comparison of the high ones.
void set_predicate(Decoder& d) {
  const uint32_t outcomes = take_comparison(d);
  const std::string_view logic = d.take_any({"and", "or", "xor"});
  const Type type = d.type();
  const auto [first, second] = d.result_pair(1);
  Register a = d.source(type.bytes());
  Register b = d.source(type.bytes());
  if (type == f32 && d.take("ftz")) {
    a = flushed(d, a);
    b = flushed(d, b);
  }
  Register other;  // A copy, since the first result may be this very register.
  if (!logic.empty()) copy(d, other = d.temporary(), d.source(1), 1);

  for (int index = 0; index < (second.bytes == 0 ? 1 : 2); ++index) {
    const Register result = index == 0 ? first : second;
    const uint32_t wanted = index < type.count ? outcomes : ~outcomes;
    if (type.is_float() && type.bits == 16) {
      const int element = index % type.count;
      compare(d, result, f64, widened(d, type, a, element), widened(d, type, b, element), wanted);
    } else {
      compare(d, result, type, a, b, wanted);
    }
    if (!logic.empty()) combine(d, result, logic, result, other);
  }
}

void select(Decoder& d) {
  with_unsigned(d, {Type::untyped, d.type().bits}, [&]<typename T>(T) {
    lanewise(d, [](T a, T b, uint8_t p) -> T {
      const T chosen = -static_cast<T>(p & 1);
      return (a & chosen) | (b & ~chosen);
    });
  });
}

}  // namespace

Opcodes compare_opcodes() { return {{"setp", set_predicate}, {"selp", select}}; }

}  // namespace anyshape::ptx
