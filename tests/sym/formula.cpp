#include "sym/formula.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "sym/text.h"

namespace anyshape::sym::testing {
namespace {

using Value = std::optional<int64_t>;

// Far from overflow, and from where a double stops being exact.
constexpr int64_t largest = 1'000'000'000;

Formula binary(Expr simplified, std::string_view name, const Formula& a, const Formula& b,
               Value (*meaning)(int64_t, int64_t)) {
  return {std::move(simplified),
          name.size() == 1 ? fmt::format("({} {} {})", a.written, name, b.written)
                           : fmt::format("{}({}, {})", name, a.written, b.written),
          [a = a.meaning, b = b.meaning, meaning](const Values& values) -> Value {
            const Value left = a(values);
            const Value right = b(values);
            if (!left || !right || std::abs(*left) > largest || std::abs(*right) > largest) {
              return std::nullopt;
            }
            return meaning(*left, *right);
          }};
}

int64_t floored(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

// The distributions of <random> differ between libraries.
int64_t between(std::mt19937& random, int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random() % (most - least + 1));
}

Values random_values(std::mt19937& random) {
  const auto spread = [&] { return std::array{1, 3, 9, 40}.at(between(random, 0, 3)); };
  Values values;
  for (const char* name : {"x", "y"}) {
    const int64_t most = spread();
    values[name] = between(random, -most, most);
  }
  for (const char* name : {"n", "m"}) values[name] = between(random, 0, spread());
  for (const char* name : {"p", "q"}) values[name] = between(random, 1, spread());
  values["k"] = between(random, -3, 4);
  values["j"] = between(random, 0, 3);
  if (values["n"] > 0) values["i"] = between(random, 0, values["n"] - 1);
  return values;
}

Formula random_symbol(std::mt19937& random) {
  static const std::vector<Formula> symbols = Symbols().all();
  return symbols[random() % symbols.size()];
}

Formula random_factor(std::mt19937& random) {
  constexpr std::array numbers{-4, -2, -1, 1, 2, 3, 4, 6, 8, 12};
  if (between(random, 0, 3) == 0) return random_symbol(random);
  return numbers.at(random() % numbers.size());
}

}  // namespace

Formula::Formula(int64_t value)
    : Formula(value, std::to_string(value), [value](const Values&) { return value; }) {}

Formula::Formula(Expr simplified, std::string written, Meaning meaning)
    : simplified(std::move(simplified)), written(std::move(written)), meaning(std::move(meaning)) {}

Formula variable(const Expr& symbol) {
  return {symbol, symbol.name(), [name = symbol.name()](const Values& values) {
            return values.contains(name) ? Value(values.at(name)) : std::nullopt;
          }};
}

Formula operator+(const Formula& a, const Formula& b) {
  return binary(a.simplified + b.simplified, "+", a, b,
                [](int64_t u, int64_t v) -> Value { return u + v; });
}

Formula operator-(const Formula& a, const Formula& b) {
  return binary(a.simplified - b.simplified, "-", a, b,
                [](int64_t u, int64_t v) -> Value { return u - v; });
}

Formula operator-(const Formula& a) { return {-a.simplified, "-" + a.written, (0 - a).meaning}; }

Formula operator*(const Formula& a, const Formula& b) {
  return binary(a.simplified * b.simplified, "*", a, b,
                [](int64_t u, int64_t v) -> Value { return u * v; });
}

Formula operator/(const Formula& a, const Formula& b) {
  return binary(floor_div(a.simplified, b.simplified), "/", a, b,
                [](int64_t u, int64_t v) { return v == 0 ? Value() : floored(u, v); });
}

Formula operator%(const Formula& a, const Formula& b) {
  return binary(mod(a.simplified, b.simplified), "%", a, b,
                [](int64_t u, int64_t v) { return v == 0 ? Value() : u - v * floored(u, v); });
}

Formula ceil_div(const Formula& a, const Formula& b) {
  return binary(sym::ceil_div(a.simplified, b.simplified), "ceil_div", a, b,
                [](int64_t u, int64_t v) { return v <= 0 ? Value() : -floored(-u, v); });
}

Formula round_up(const Formula& a, const Formula& b) {
  return binary(sym::round_up(a.simplified, b.simplified), "round_up", a, b,
                [](int64_t u, int64_t v) { return v <= 0 ? Value() : -floored(-u, v) * v; });
}

Formula min(const Formula& a, const Formula& b) {
  return binary(sym::min(a.simplified, b.simplified), "min", a, b,
                [](int64_t u, int64_t v) -> Value { return std::min(u, v); });
}

Formula max(const Formula& a, const Formula& b) {
  return binary(sym::max(a.simplified, b.simplified), "max", a, b,
                [](int64_t u, int64_t v) -> Value { return std::max(u, v); });
}

Formula broadcast(const Formula& a, const Formula& b) {
  return binary(sym::broadcast(a.simplified, b.simplified), "broadcast", a, b,
                [](int64_t u, int64_t v) -> Value {
                  if (u == 1) return v;
                  return u == v || v == 1 ? u : Value();
                });
}

Formula select(const Formula& condition, const Formula& then, const Formula& otherwise) {
  return {sym::select(condition.simplified, then.simplified, otherwise.simplified),
          fmt::format("select({}, {}, {})", condition.written, then.written, otherwise.written),
          [=](const Values& values) {
            const Value sign = condition.meaning(values);
            return sign ? (*sign >= 0 ? then : otherwise).meaning(values) : Value();
          }};
}

Formula recombined(const Formula& a) {
  return {recombine(a.simplified), "recombine(" + a.written + ")", a.meaning};
}

Formula substituted(const Formula& a, const Formula& symbol, const Formula& replacement) {
  return {substitute(a.simplified, {{symbol.written, replacement.simplified}}),
          fmt::format("{} with {} = {}", a.written, symbol.written, replacement.written),
          [=](Values values) -> Value {
            const Value value = replacement.meaning(values);
            if (!value) return std::nullopt;
            values[symbol.written] = *value;
            return a.meaning(values);
          }};
}

std::vector<Expr> Symbols::exprs() const {
  std::vector<Expr> result;
  for (const Formula& symbol : all()) result.push_back(symbol.simplified);
  return result;
}

const std::vector<Values>& samples() {
  static const std::vector<Values> all = [] {
    std::mt19937 random(1);
    std::vector<Values> result(1000);
    for (Values& values : result) values = random_values(random);
    return result;
  }();
  return all;
}

Formula random_formula(std::mt19937& random, int depth) {
  if (depth == 0) {
    return between(random, 0, 4) == 0 ? between(random, -4, 9) : random_symbol(random);
  }
  const Formula a = random_formula(random, depth - 1);
  const Formula b = random_formula(random, static_cast<int>(between(random, 0, depth - 1)));
  const Formula factor = random_factor(random);
  const Formula multiple = factor * random_factor(random);
  const Formula divisor = b.simplified == 0 ? factor : b;
  switch (between(random, 0, 14)) {
    case 0:
      return a + b;
    case 1:
      return a - b;
    case 2:
      return a * b;
    case 3:
      return factor * a + b;
    case 4:
      return a / factor;
    case 5:
      return a % factor;
    case 6:
      return (factor * a + b) / multiple;
    case 7:
      return (factor * a + b) % multiple;
    case 8:
      return a / divisor;
    case 9:
      return a % divisor;
    case 10:
      return min(a, b);
    case 11:
      return max(a, b);
    case 12:
      return broadcast(a, b);
    case 13:
      return select(b, a, factor);
    default:
      return recombined(a / factor * multiple + a % factor * b);
  }
}

std::string disagreement(const Formula& formula, size_t count) {
  const Range range = formula.simplified.range();
  for (const Values& values : std::span(samples()).first(count)) {
    const Value expected = formula.meaning(values);
    if (!expected) continue;
    std::string actual;
    try {
      const int64_t value = evaluate(formula.simplified, values);
      if (value == *expected && value >= range.min && value <= range.max) continue;
      actual = std::to_string(value);
    } catch (const Error& error) {
      actual = error.what();
    }
    return fmt::format("{} is {} at {}, but {} in [{}, {}] gives {}", formula.written, *expected,
                       to_string(values), sym::to_string(formula.simplified), range.min, range.max,
                       actual);
  }
  return "";
}

std::string to_string(const Values& values) {
  std::string text;
  for (const auto& [name, value] : values) {
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

}  // namespace anyshape::sym::testing
