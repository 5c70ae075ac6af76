#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/narrow.h"
#include "tensor/arithmetic.h"
#include "tensor/text/scalar_parser.h"
#include "tensor/tile.h"

namespace anyshape::tensor {
namespace {

using sym::TokenKind;

// This bounds an expression's height, and so the stack of every walk over it.
constexpr int most_terms = 4096;

template <typename T>
std::optional<T> read_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// `text` has no sign and no suffix.
std::optional<uint64_t> read_bits(std::string_view text, DType type) {
  if (type == DType::f32) {
    if (const auto value = read_number<float>(text)) return std::bit_cast<uint32_t>(*value);
  } else if (type == DType::f64) {
    if (const auto value = read_number<double>(text)) return std::bit_cast<uint64_t>(*value);
  } else if (type == DType::boolean) {
    if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  } else if (const auto value = read_number<uint64_t>(text)) {
    if (std::bit_width(*value) <= 8U * size_of(type)) return value;
  }
  return std::nullopt;
}

// Adds what only the IRs have: named nodes, symbolic integers, and loads in their explicit form.
class Parser final : ScalarParser {
 public:
  Parser(sym::Lexer& lexer, const sym::Scope& scope,
         const std::function<LoadSource()>& parse_source)
      : ScalarParser(lexer, scope), parse_source_(parse_source) {}

  Scalar parse() {
    if (!lexer_.accept("{")) return expression();
    while (at_definition()) {
      lexer_.expect("$");
      const int64_t number = lexer_.integer();
      lexer_.expect("=");
      named_[number] = expression();
      lexer_.expect(";");
    }
    Scalar result = expression();
    lexer_.expect("}");
    return result;
  }

 private:
  bool at_definition() const {
    sym::Lexer ahead = lexer_;
    return ahead.accept("$") && ahead.followed_by("=");
  }

  Scalar primary() override {
    if (lexer_.accept("$")) {
      const auto found = named_.find(lexer_.integer());
      if (found == named_.end()) lexer_.fail("a name with '$' is used before its definition");
      return found->second;
    }
    if (lexer_.at("%") || (lexer_.at(TokenKind::name) && lexer_.followed_by("["))) return load();
    if (lexer_.at("index") || lexer_.at("choose") || lexer_.at("checked")) return symbolic_call();
    if (lexer_.accept("tile")) return tile_call();
    return ScalarParser::primary();
  }

  Scalar tile_call() {
    lexer_.expect("(");
    const sym::Token place = lexer_.take();
    for (const target::TileOperation& operation : target::tile_operations()) {
      if (operation.name != place.text) continue;
      lexer_.expect(";");
      std::vector<Scalar> operands = arguments();
      if (!are_tile_operands(operation, operands)) {
        lexer_.fail_at(place, fmt::format("'{}' does not take these operands", place.text));
      }
      return tile(operation, std::move(operands));
    }
    lexer_.fail_at(place, fmt::format("unknown tile operation '{}'", place.text));
  }

  Scalar symbolic_call() {
    const std::string name = lexer_.name();
    lexer_.expect("(");
    if (name == "index") {
      const sym::Expr value = sym::parse_expr(lexer_, scope_);
      lexer_.expect(")");
      return index_value(value);
    }
    if (name == "choose") {
      const sym::Expr position = sym::parse_expr(lexer_, scope_);
      lexer_.expect(";");
      return choose(position, arguments());
    }
    const Scalar value = expression();
    lexer_.expect(",");
    const sym::Expr extent = sym::parse_expr(lexer_, scope_);
    lexer_.expect(",");
    lexer_.expect("site");
    const auto site = lexer_.small_integer();
    lexer_.expect(")");
    return checked_index(value, extent, site);
  }

  // The indices come before the clauses that define d0, d1, …, so those are counted ahead.
  sym::Scope scope_of_load() const {
    sym::Scope scope = scope_;
    sym::Lexer ahead = lexer_;
    int count = 0;
    for (int depth = 1; depth > 0 && !ahead.at(TokenKind::end);) {
      const std::string_view text = ahead.take().text;
      if (text == "[") ++depth;
      if (text == "]") --depth;
      if (text == "where" && depth == 1 && ahead.followed_by("=")) {
        const sym::Expr symbol = data_index(count++);
        scope[symbol.name()] = symbol;
      }
    }
    return scope;
  }

  Scalar load() {
    const auto [source, type] = parse_source_();
    ScalarNode node{.op = ScalarOp::load, .type = type, .source = source};
    lexer_.expect("[");
    const sym::Scope scope = scope_of_load();
    if (!lexer_.at("]") && !lexer_.at("if") && !lexer_.at("where")) {
      do {
        node.indices.push_back(sym::parse_expr(lexer_, scope));
      } while (lexer_.accept(","));
    }
    if (lexer_.accept("if")) node.guards = sym::parse_conditions(lexer_, scope);
    if (lexer_.accept("else")) {
      const Scalar fill = expression();
      if (fill->op != ScalarOp::constant || fill->type != type) {
        lexer_.fail(fmt::format("this load's fill must be a constant {}", short_name(type)));
      }
      node.bits = fill->bits;
    }
    while (lexer_.accept("where")) {
      lexer_.expect(data_index(static_cast<int>(node.operands.size())).name());
      lexer_.expect("=");
      node.operands.push_back(expression());
    }
    lexer_.expect("]");
    return make(std::move(node));
  }

  const std::function<LoadSource()>& parse_source_;
  std::map<int64_t, Scalar> named_;
};

}  // namespace

const Operation* ScalarParser::accept_operation(Binding binding) {
  for (const Operation& operation : operations()) {
    if (operation.binding == binding && lexer_.accept(operation.spelling)) return &operation;
  }
  return nullptr;
}

Scalar ScalarParser::build(const Operation& operation, std::vector<Scalar> operands,
                           const sym::Token& place) {
  if (operands.size() != operation.operand_count) {
    lexer_.fail_at(
        place, fmt::format("'{}' takes {} operands", operation.spelling, operation.operand_count));
  }
  const DType type = operands.back()->type;
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType needed = operation.op == ScalarOp::select && i == 0 ? DType::boolean : type;
    if (operands[i]->type != needed) {
      lexer_.fail_at(
          place, fmt::format("'{}' has an operand of type {} where it needs {}", operation.spelling,
                             short_name(operands[i]->type), short_name(needed)));
    }
  }
  if (!operation.is_defined_on(type) || (is_narrow(type) && operation.op != ScalarOp::select)) {
    lexer_.fail_at(place,
                   fmt::format("'{}' is not defined on {}", operation.spelling, short_name(type)));
  }
  return tensor::apply(operation.op, std::move(operands));
}

Scalar ScalarParser::expression(Binding binding) {
  if (binding == Binding::prefix) {
    if (++terms_ > most_terms) {
      lexer_.fail(fmt::format("an expression may have {} terms at most", most_terms));
    }
    const sym::Token place = lexer_.peek();
    const Operation* operation = accept_operation(binding);
    return operation == nullptr ? primary() : build(*operation, {expression(binding)}, place);
  }
  const auto tighter = static_cast<Binding>(static_cast<int>(binding) + 1);
  Scalar left = expression(tighter);
  while (true) {
    const sym::Token place = lexer_.peek();
    const Operation* operation = accept_operation(binding);
    if (operation == nullptr) return left;
    left = build(*operation, {left, expression(tighter)}, place);
  }
}

Scalar ScalarParser::primary() {
  if (lexer_.accept("(")) {
    Scalar inner = expression();
    lexer_.expect(")");
    return inner;
  }
  if (!lexer_.at(TokenKind::name) || !lexer_.followed_by("(")) return literal();
  const sym::Token place = lexer_.peek();
  const Operation* operation = accept_operation(Binding::call);
  if (operation == nullptr) return conversion();
  lexer_.expect("(");
  return build(*operation, arguments(), place);
}

Scalar ScalarParser::literal() {
  const std::string_view token = lexer_.peek().text;
  const std::string_view text = token.substr(0, token.find('_'));
  std::optional<DType> type = DType::i64;
  if (text.size() < token.size()) {
    type = parse_dtype(token.substr(text.size() + 1));
  } else if (text == "true" || text == "false") {
    type = DType::boolean;
  } else if (text.find_first_of(".en") != std::string_view::npos) {
    type = DType::f32;
  }
  if (!type || is_narrow(*type)) lexer_.expected("a value");
  const auto bits = read_bits(text, *type);
  if (!bits) lexer_.expected("a value");
  lexer_.take();
  return constant_bits(*type, *bits);
}

std::vector<Scalar> ScalarParser::arguments() {
  std::vector<Scalar> operands;
  lexer_.list(")", [&] { operands.push_back(expression()); });
  if (operands.empty()) lexer_.fail("a call needs operands");
  return operands;
}

Scalar ScalarParser::conversion() {
  const sym::Token place = lexer_.take();
  const std::string_view name = place.text;
  constexpr std::string_view prefix = "bitcast_";
  const bool keeps_bits = name.starts_with(prefix);
  const auto type = parse_dtype(name.substr(keeps_bits ? prefix.size() : 0));
  if (!type) lexer_.fail_at(place, fmt::format("unknown function '{}'", name));
  lexer_.expect("(");
  const Scalar operand = expression();
  if (keeps_bits && size_of(*type) != size_of(operand->type)) {
    lexer_.fail_at(place, fmt::format("'{}' cannot take {}", name, short_name(operand->type)));
  }
  lexer_.expect(")");
  return keeps_bits ? bitcast(*type, operand) : cast(*type, operand);
}

uint64_t parse_element(sym::Lexer& lexer, DType type) {
  if (is_narrow(type)) {
    return cast(type, constant_bits(wide_type(type), parse_element(lexer, wide_type(type))))->bits;
  }
  const bool negative = lexer.accept("-");
  const auto bits = read_bits(lexer.peek().text, type);
  if (!bits) lexer.expected(fmt::format("a value of type {}", short_name(type)));
  lexer.take();
  return negative ? compute_bits(ScalarOp::neg, type, type, std::array{*bits}) : *bits;
}

DType parse_type(sym::Lexer& lexer) {
  const auto type = parse_dtype(lexer.peek().text);
  if (!type) lexer.expected("an element type");
  lexer.take();
  return *type;
}

Scalar parse_scalar(sym::Lexer& lexer, const sym::Scope& scope,
                    const std::function<LoadSource()>& parse_source) {
  // Leaves are written out at each use; this shares them again.
  return rewrite(Parser(lexer, scope, parse_source).parse(), make);
}

}  // namespace anyshape::tensor
