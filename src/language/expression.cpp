#include "language/expression.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <set>

#include "base/narrow.h"
#include "sym/prove.h"
#include "sym/text.h"
#include "tensor/text/scalar_parser.h"

namespace anyshape::language {
namespace {

using sym::Expr;
using sym::Token;
using sym::TokenKind;
using tensor::Binding;
using tensor::Operation;
using tensor::Scalar;
using tensor::ScalarOp;

// Proves that `condition` holds at every index, or else adds a run-time check of the sizes.
// `problem` is the message for when it does not hold.
void require(const sym::Lexer& lexer, const Token& place, Context& context, const Expr& condition,
             const std::string& problem, std::string_view advice = {}) {
  if (sym::proves_nonnegative(condition)) return;
  const std::optional<Expr> least = context.domain.least(condition);
  const Expr checked = least ? context.domain.unless_empty(*least) : -1;
  if (sym::proves_nonnegative(checked)) return;
  if (!least || sym::holds(*least) == sym::Answer::no) {
    lexer.fail_at(place, fmt::format("{}{}", problem, advice));
  }
  module::Check check{checked, context.origin, problem + " at these sizes"};
  std::vector<module::Check>& checks = context.function.checks;
  if (std::ranges::count(checks, checked, &module::Check::condition) == 0) {
    checks.push_back(std::move(check));
  }
}

bool is_transcendental(ScalarOp op) {
  return op == ScalarOp::pow || (op >= ScalarOp::erf && op <= ScalarOp::cos);
}

bool takes_bool(ScalarOp op) {
  return op == ScalarOp::bit_not || (op >= ScalarOp::bit_and && op <= ScalarOp::bit_xor) ||
         op == ScalarOp::equal || op == ScalarOp::select;
}

bool holds_value(DType type, int64_t value) {
  const int bits = 8 * size_of(type);
  if (bits == 64) return value >= 0 || is_signed_integer(type);
  const int64_t least = is_signed_integer(type) ? -(int64_t{1} << (bits - 1)) : 0;
  return value >= least && value < least + (int64_t{1} << bits);
}

class ValueParser final : tensor::ScalarParser {
 public:
  ValueParser(sym::Lexer& lexer, Context& context)
      : ScalarParser(lexer, context.integers), context_(context) {}

  Scalar parse() { return tensor::rewrite(settled(expression(Binding::comparison)), tensor::make); }

 private:
  // A number without a suffix, a size, an axis, and their sums and products have no type of their
  // own yet. They are held as i64 or f64.
  bool is_untyped(const Scalar& value) const { return untyped_.contains(value); }
  Scalar untyped(const Scalar& value) { return *untyped_.insert(value).first; }
  Scalar settled(const Scalar& value) const {
    return is_untyped(value) && value->type == DType::f64 ? tensor::cast(DType::f32, value) : value;
  }

  // Gives an untyped value the type `type`. A value that must not be converted implicitly is left
  // as it is, so that the operation reports the mismatch.
  Scalar converted(const Scalar& value, DType type, const Token& place) const {
    if (!is_untyped(value)) return value;
    const DType wide = is_narrow(type) ? wide_type(type) : type;
    if (!is_float(wide) && (wide == DType::boolean || is_float(value->type))) return settled(value);
    const auto number = static_cast<int64_t>(value->bits);
    if (!is_float(wide) && value->op == ScalarOp::constant && !holds_value(wide, number)) {
      lexer_.fail_at(place, fmt::format("{} does not fit in {}", number, short_name(type)));
    }
    return tensor::cast(type, tensor::cast(wide, value));
  }

  Scalar build(const Operation& operation, std::vector<Scalar> operands,
               const Token& place) override {
    const ScalarOp op = operation.op;
    const std::span values = std::span(operands).subspan(op == ScalarOp::select ? 1 : 0);
    const auto typed =
        std::ranges::find_if(values, [&](auto& value) { return !is_untyped(value); });
    const bool are_numbers = std::ranges::all_of(
        operands, [](const Scalar& value) { return value->op == ScalarOp::constant; });
    DType type = DType::i64;
    if (typed != values.end()) {
      type = (*typed)->type;
    } else if (operation.domain == tensor::Domain::floats ||
               std::ranges::any_of(values, [](auto& value) { return is_float(value->type); })) {
      type = are_numbers ? DType::f64 : DType::f32;
    }
    if ((type == DType::boolean && !takes_bool(op)) ||
        (type == DType::f64 && is_transcendental(op) && !are_numbers)) {
      lexer_.fail_at(place, fmt::format("'{}' is not defined on {}", place.text, short_name(type)));
    }
    const bool are_untyped = typed == values.end();
    for (Scalar& value : values) value = converted(value, type, place);
    Operation as_written = operation;
    as_written.spelling = place.text;
    Scalar result = ScalarParser::build(as_written, std::move(operands), place);
    // A quotient of integers becomes a typed integer, so that 1 / 2 * x is an error and not 0.
    const bool is_exact = op == ScalarOp::neg || (op >= ScalarOp::add && op <= ScalarOp::mul);
    return are_untyped && (result->type == DType::f64 || is_exact) && type != DType::f32
               ? untyped(result)
               : result;
  }

  Scalar expression(Binding binding) override {
    if (binding == Binding::comparison) return logical(ScalarOp::bit_or);
    if (binding != Binding::bitwise) return ScalarParser::expression(binding);
    Scalar left = expression(Binding::sum);
    const Token first = lexer_.peek();
    for (Token place = first; const Operation* operation = accept_operation(binding);
         place = lexer_.peek()) {
      if (place.text != first.text) {
        lexer_.fail_at(place,
                       fmt::format("'{}' after '{}' needs parentheses", place.text, first.text));
      }
      left = build(*operation, {left, expression(Binding::sum)}, place);
    }
    return left;
  }

  Scalar truth(ScalarOp op, std::vector<Scalar> operands, const Token& place) {
    for (const Scalar& operand : operands) {
      if (operand->type == DType::boolean) continue;
      lexer_.fail_at(place, fmt::format("'{}' takes bool, not {}", place.text,
                                        short_name(settled(operand)->type)));
    }
    return tensor::apply(op, std::move(operands));
  }

  Scalar logical(ScalarOp op) {
    const bool is_or = op == ScalarOp::bit_or;
    const auto operand = [&] { return is_or ? logical(ScalarOp::bit_and) : comparison(); };
    Scalar left = operand();
    while (lexer_.at(is_or ? "or" : "and")) {
      const Token place = lexer_.take();
      left = truth(op, {left, operand()}, place);
    }
    return left;
  }

  Scalar comparison() {
    if (lexer_.at("not")) {
      const Token place = lexer_.take();
      return truth(ScalarOp::bit_not, {comparison()}, place);
    }
    const Scalar left = expression(Binding::bitwise);
    const Token place = lexer_.peek();
    const auto compare = [&](ScalarOp op, bool swaps) {
      const Scalar right = expression(Binding::bitwise);
      return build(tensor::describe(op), {swaps ? right : left, swaps ? left : right}, place);
    };
    if (lexer_.accept(">")) return compare(ScalarOp::less, true);
    if (lexer_.accept(">=")) return compare(ScalarOp::less_equal, true);
    if (lexer_.accept("!=")) {
      return truth(ScalarOp::bit_not, {compare(ScalarOp::equal, false)}, place);
    }
    const Operation* operation = accept_operation(Binding::comparison);
    return operation == nullptr ? left : compare(operation->op, false);
  }

  Scalar primary() override {
    const std::string_view text = lexer_.peek().text;
    if (at_reduction(lexer_)) {
      lexer_.fail("a reduction is the whole right side of a definition; give it one of its own");
    }
    if (lexer_.at("inf") || lexer_.at("nan") ||
        (lexer_.at(TokenKind::number) && text.find('_') == std::string_view::npos)) {
      return number();
    }
    if (!lexer_.at(TokenKind::name) || lexer_.at("true") || lexer_.at("false")) {
      return ScalarParser::primary();
    }
    if (lexer_.followed_by("(")) return call();
    if (context_.tensors.contains(text)) return load();
    const auto integer = scope_.find(text);
    if (integer == scope_.end()) lexer_.fail(fmt::format("'{}' is not defined", text));
    lexer_.take();
    return untyped(tensor::index_value(integer->second));
  }

  Scalar call() {
    const std::string_view name = lexer_.peek().text;
    if (context_.tensors.contains(name) &&
        std::ranges::count(tensor::operations(), name, &Operation::spelling) == 0) {
      lexer_.fail(fmt::format("'{}' is a tensor, and takes its indices in square brackets", name));
    }
    if (name == "sum" || name == "product") {
      lexer_.fail(fmt::format("a reduction names its axes, as in {}(x[j] for j < n)", name));
    }
    Scalar result = ScalarParser::primary();
    // A cast to the type that already represents an untyped value gives the same node, which must
    // now count as typed.
    if (parse_dtype(name)) untyped_.erase(result);
    return result;
  }

  Scalar number() {
    const std::string_view text = lexer_.peek().text;
    if (text.find_first_not_of("0123456789") == std::string_view::npos) {
      return untyped(tensor::integer_constant(DType::i64, lexer_.integer()));
    }
    double value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || end != text.end()) lexer_.expected("a number");
    lexer_.take();
    return untyped(tensor::constant_bits(DType::f64, std::bit_cast<uint64_t>(value)));
  }

  bool index_reads_data() const {
    const char* end = skip_to(lexer_, {",", "else"}).peek().text.data();
    for (sym::Lexer ahead = lexer_; ahead.peek().text.data() != end; ahead.take()) {
      if (context_.tensors.contains(ahead.peek().text) && !ahead.followed_by("(")) return true;
    }
    return false;
  }

  Expr data_index(tensor::ScalarNode& node, const Token& name, const Expr& extent) {
    const Token place = lexer_.peek();
    const Scalar index = settled(expression(Binding::comparison));
    if (is_float(index->type) || is_narrow(index->type) || index->type == DType::boolean) {
      lexer_.fail_at(place, fmt::format("an index is an integer, not {}", short_name(index->type)));
    }
    // A huge u64 would be taken for a negative index.
    if (index->type == DType::u64) {
      lexer_.fail_at(place, "an index is no u64; convert it with i64()");
    }
    require(lexer_, place, context_, extent - 1,
            fmt::format("'{}' has no element to look up", name.text));
    std::vector<std::string>& sites = context_.function.index_sites;
    node.operands.push_back(tensor::checked_index(index, extent, static_cast<int>(sites.size())));
    sites.push_back(fmt::format("{}, reading '{}'", context_.origin, name.text));
    return tensor::data_index(static_cast<int>(node.operands.size()) - 1);
  }

  uint64_t fill(const tensor::ScalarNode& node) {
    const Token place = lexer_.peek();
    if (!node.operands.empty()) lexer_.fail("an index from data is checked, and takes no 'else'");
    const Scalar value = converted(expression(Binding::comparison), node.type, place);
    if (value->op != ScalarOp::constant || value->type != node.type) {
      lexer_.fail_at(place, fmt::format("'else' takes a constant {}", short_name(node.type)));
    }
    return value->bits;
  }

  Scalar load() {
    const Token name = lexer_.take();
    const tensor::Value source = context_.tensors.find(name.text)->second;
    const tensor::Shape shape = context_.function[source].shape;
    tensor::ScalarNode node{
        .op = ScalarOp::load, .type = context_.function[source].type, .source = source};
    const auto refuse_rank = [&] {
      lexer_.fail_at(name, fmt::format("'{}' has rank {}, and takes as many indices", name.text,
                                       shape.size()));
    };
    if (shape.empty() && !lexer_.at("[")) return tensor::make(std::move(node));
    if (!lexer_.accept("[")) refuse_rank();

    std::map<size_t, Token> places;  // Of the indices that do not come from data.
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (lexer_.at("]") || lexer_.at("else")) refuse_rank();
      if (axis > 0) lexer_.expect(",");
      const bool is_data = index_reads_data();
      if (!is_data) places[axis] = lexer_.peek();
      node.indices.push_back(is_data ? data_index(node, name, shape[axis])
                                     : parse_integer(lexer_, context_));
    }
    if (lexer_.at(",") || (shape.empty() && !lexer_.at("]"))) refuse_rank();
    const bool has_fill = lexer_.accept("else");
    if (has_fill) node.bits = fill(node);
    lexer_.expect("]");
    for (const auto& [axis, place] : places) {
      for (const Expr& inside : {node.indices[axis], shape[axis] - 1 - node.indices[axis]}) {
        if (has_fill) {
          node.guards.push_back(inside);
          continue;
        }
        require(lexer_, place, context_, inside,
                fmt::format("the index on axis {} of '{}' may leave its length, {}", axis,
                            name.text, sym::to_string(shape[axis])),
                fmt::format("; {}[... else 0] gives 0 outside", name.text));
      }
    }
    return tensor::make(std::move(node));
  }

  Context& context_;
  std::set<Scalar> untyped_;
};

}  // namespace

sym::Lexer skip_to(sym::Lexer lexer, std::initializer_list<std::string_view> ends) {
  for (int depth = 0; !lexer.at(TokenKind::end) && !lexer.at(TokenKind::line_end); lexer.take()) {
    if (depth == 0 && std::ranges::count(ends, lexer.peek().text) > 0) break;
    if (lexer.at("(") || lexer.at("[")) ++depth;
    if ((lexer.at(")") || lexer.at("]")) && depth-- == 0) break;
  }
  return lexer;
}

bool at_reduction(const sym::Lexer& lexer) {
  sym::Lexer ahead = lexer;
  return ahead.take().kind == TokenKind::name && ahead.accept("(") &&
         skip_to(ahead, {"for"}).at("for");
}

Expr parse_integer(sym::Lexer& lexer, Context& context) {
  const Token place = lexer.peek();
  Expr value = sym::parse_expr(lexer, context.integers);
  std::vector<Expr> divisors = divisors_in(value);
  // Inner divisors are checked first, since the checks of the outer ones divide by them.
  std::ranges::reverse(divisors);
  for (const Expr& divisor : divisors) {
    require(lexer, place, context, divisor - 1, "a divisor may be 0 or negative");
  }
  return value;
}

Scalar parse_value(sym::Lexer& lexer, Context& context) {
  return ValueParser(lexer, context).parse();
}

}  // namespace anyshape::language
