#include "sym/parse.h"

#include "base/error.h"
#include "sym/text.h"

namespace anyshape::sym {
namespace {

constexpr Range size_range{0, Range::highest};

Expr parse_call(Lexer& lexer, const Scope& scope) {
  const std::string function = lexer.name();
  lexer.expect("(");
  std::vector<Expr> operands;
  lexer.list(")", [&] { operands.push_back(parse_expr(lexer, scope)); });
  const size_t count = operands.size();
  if (function == "min" && count == 2) return min(operands[0], operands[1]);
  if (function == "max" && count == 2) return max(operands[0], operands[1]);
  if (function == "select" && count == 3) return select(operands[0], operands[1], operands[2]);
  if (function != "broadcast" || count < 2) {
    lexer.fail(fmt::format("no function '{}' takes {} integers", function, count));
  }
  Expr result = 1;
  for (const Expr& operand : operands) result = broadcast(result, operand);
  return result;
}

Expr parse_factor(Lexer& lexer, const Scope& scope) {
  if (lexer.at(TokenKind::number)) return lexer.integer();
  if (lexer.accept("(")) {
    Expr inner = parse_expr(lexer, scope);
    lexer.expect(")");
    return inner;
  }
  if (!lexer.at(TokenKind::name)) lexer.expected("an integer expression");
  if (lexer.followed_by("(")) return parse_call(lexer, scope);
  const auto found = scope.find(lexer.peek().text);
  if (found == scope.end()) lexer.fail(fmt::format("unknown symbol '{}'", lexer.peek().text));
  lexer.take();
  return found->second;
}

Expr parse_term(Lexer& lexer, const Scope& scope, bool negative) {
  // The one number whose magnitude is no int64_t.
  const bool is_lowest = negative && lexer.accept("9223372036854775808");
  Expr term = is_lowest ? Range::lowest : parse_factor(lexer, scope);
  while (lexer.at("*") || lexer.at("/") || lexer.at("%")) {
    const std::string_view operation = lexer.take().text;
    const Expr factor = parse_factor(lexer, scope);
    if (operation == "*") {
      term *= factor;
    } else if (factor == 0) {
      lexer.fail("division by zero");
    } else {
      term = operation == "/" ? floor_div(term, factor) : mod(term, factor);
    }
  }
  return negative && !is_lowest ? -term : term;
}

int64_t parse_bound(Lexer& lexer) {
  if (lexer.accept("inf")) return Range::highest;
  if (!lexer.at("-") || !lexer.followed_by("inf")) return lexer.integer();
  lexer.take();
  lexer.take();
  return Range::lowest;
}

std::string bound_text(int64_t bound) {
  if (bound == Range::lowest) return "-inf";
  return bound == Range::highest ? "inf" : std::to_string(bound);
}

}  // namespace

Expr parse_expr(Lexer& lexer, const Scope& scope) {
  Expr sum = parse_term(lexer, scope, lexer.accept("-"));
  while (lexer.at("+") || lexer.at("-")) sum += parse_term(lexer, scope, lexer.take().text == "-");
  return sum;
}

Expr parse_expr(std::string_view text, std::span<const Expr> symbols) {
  Scope scope;
  for (const Expr& symbol : symbols) scope.emplace(symbol.name(), symbol);
  Lexer lexer(text);
  Expr expr = parse_expr(lexer, scope);
  if (!lexer.at(TokenKind::end)) lexer.expected("the end of the expression");
  return expr;
}

std::string list_text(std::span<const Expr> exprs) {
  std::string text;
  for (const Expr& expr : exprs) text += (text.empty() ? "" : ", ") + to_string(expr);
  return "[" + text + "]";
}

std::vector<Expr> parse_list(Lexer& lexer, const Scope& scope) {
  std::vector<Expr> exprs;
  lexer.expect("[");
  lexer.list("]", [&] { exprs.push_back(parse_expr(lexer, scope)); });
  return exprs;
}

std::string condition_text(const Expr& condition) {
  const int64_t offset = condition.offset();
  std::vector<Term> negative;
  for (const Term& term : condition.terms()) {
    if (term.coefficient < 0) negative.push_back(term);
  }
  if (condition.is_constant() || offset == Range::lowest || offset == Range::highest) {
    return to_string(condition) + " >= 0";
  }
  if (negative.empty()) return to_string(condition - offset) + " >= " + to_string(-offset);
  const Expr lesser = -Expr(std::move(negative), 0);
  const Expr greater = condition + lesser;
  if (offset >= 0 && !greater.is_constant()) return to_string(lesser) + " <= " + to_string(greater);
  return to_string(lesser) + " < " + to_string(greater + 1);
}

Expr parse_condition(Lexer& lexer, const Scope& scope) {
  const Expr left = parse_expr(lexer, scope);
  if (lexer.accept(">=")) return left - parse_expr(lexer, scope);
  if (lexer.accept(">")) return left - parse_expr(lexer, scope) - 1;
  if (lexer.accept("<=")) return parse_expr(lexer, scope) - left;
  if (lexer.accept("<")) return parse_expr(lexer, scope) - left - 1;
  lexer.expected("a comparison");
}

std::string conditions_text(std::span<const Expr> conditions) {
  std::string text;
  for (const Expr& condition : conditions) {
    text += (text.empty() ? "" : " and ") + condition_text(condition);
  }
  return text;
}

std::vector<Expr> parse_conditions(Lexer& lexer, const Scope& scope) {
  std::vector<Expr> conditions{parse_condition(lexer, scope)};
  while (lexer.accept("and")) conditions.push_back(parse_condition(lexer, scope));
  return conditions;
}

std::string declaration_text(std::string_view name, Range range) {
  if (range == size_range) return std::string(name);
  return fmt::format("{} in [{}, {}]", name, bound_text(range.min), bound_text(range.max));
}

Expr parse_declaration(Lexer& lexer, Scope& scope) {
  const std::string name = lexer.name();
  Range range = size_range;
  if (lexer.accept("in")) {
    lexer.expect("[");
    range.min = parse_bound(lexer);
    lexer.expect(",");
    range.max = parse_bound(lexer);
    if (range.min >= range.max) lexer.fail(fmt::format("'{}' must have several values", name));
    lexer.expect("]");
  }
  return scope[name] = symbol(name, range);
}

}  // namespace anyshape::sym
