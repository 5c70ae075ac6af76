#include "ptx/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

#include "ptx/lexer.h"

namespace anyshape::ptx {
namespace {

class Parser : Lexer {
 public:
  using Lexer::Lexer;

  Source source() {
    Source result;
    while (!peek().empty()) {
      if (is_at({".version", ".target", ".file"})) {
        skip_line();
      } else if (accept(".address_size")) {
        expect("64");
      } else if (is_at({".visible", ".extern", ".weak"})) {
        next();
      } else if (accept(".section")) {  // Debugging information.
        while (!accept("}")) next();
      } else if (accept(".entry")) {
        result.entries.push_back(entry());
      } else {
        result.variables.push_back(variable());
        expect(";");
      }
    }
    return result;
  }

 private:
  bool is_at(std::initializer_list<std::string_view> tokens) const {
    return std::ranges::find(tokens, peek()) != tokens.end();
  }

  bool is_at_number() const {
    return peek() == "-" || (!peek().empty() && std::isdigit(static_cast<uint8_t>(peek()[0])) != 0);
  }

  template <typename Number, typename... Base>
  Number digits(std::string_view text, Base... base) {
    Number value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
    if (error != std::errc() || end != text.end()) refuse(fmt::format("'{}' is no number", peek()));
    next();
    return value;
  }

  Operand unsigned_number() {
    std::string_view text = peek();
    const int prefix = text.size() > 1 && text[0] == '0' ? std::tolower(text[1]) : 0;
    if (prefix == 'f' || prefix == 'd') {
      return {.kind = prefix == 'f' ? Operand::float32 : Operand::float64,
              .value = digits<uint64_t>(text.substr(2), 16)};
    }
    if (text.find('.') != std::string_view::npos) {
      return {.kind = Operand::float64, .value = std::bit_cast<uint64_t>(digits<double>(text))};
    }
    if (text.ends_with('U')) text.remove_suffix(1);
    if (prefix == 'x' || prefix == 'b') text.remove_prefix(2);
    const int base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : prefix != 0 ? 8 : 10;
    return {.kind = Operand::integer, .value = digits<uint64_t>(text, base)};
  }

  Operand number() {
    if (!accept("-")) return unsigned_number();
    Operand result = unsigned_number();
    const uint64_t sign = uint64_t{1} << (result.kind == Operand::float32 ? 31 : 63);
    result.value = result.kind == Operand::integer ? -result.value : result.value ^ sign;
    return result;
  }

  Operand operand() {
    if (is_at_number()) return number();
    if (accept("[")) {
      Operand result{.kind = Operand::address, .items = {operand()}};
      if (result.items[0].kind == Operand::name) std::swap(result.value, result.items[0].value);
      expect("]");
      return result;
    }
    if (accept("{")) {
      Operand result{.kind = Operand::vector};
      do result.items.push_back(operand());
      while (accept(","));
      expect("}");
      return result;
    }
    Operand result{.is_negated = accept("!")};
    result.text = next();
    if (accept("+") || peek() == "-") result.value = number().value;
    if (accept("|")) return {.kind = Operand::pair, .items = {result, operand()}};
    return result;
  }

  Type type() {
    const std::optional<Type> found =
        peek().starts_with('.') ? parse_type(peek().substr(1)) : std::nullopt;
    if (!found) refuse(fmt::format("the type '{}' is not supported", peek()));
    next();
    return *found;
  }

  Space space() {
    if (accept(".global") || accept(".const")) return Space::global;
    if (accept(".shared")) return Space::shared;
    if (accept(".local")) return Space::local;
    if (accept(".param")) return Space::parameter;
    refuse(fmt::format("'{}' is not supported", peek()));
  }

  Variable variable() {
    Variable result{.space = space()};
    if (accept(".align")) result.alignment = number().value;
    result.type = type();
    result.bytes = result.type.bytes();
    result.alignment = std::max(result.alignment, result.bytes);
    if (accept(".ptr")) {  // These describe what the parameter points to.
      if (peek() != ".align") space();
      if (accept(".align")) number();
    }
    result.name = next();
    while (accept("[")) {
      result.bytes *= is_at_number() ? number().value : 0;
      expect("]");
    }
    if (accept("=")) {
      const bool is_list = accept("{");
      do result.initial_values.push_back(number().value);
      while (is_list && accept(","));
      if (is_list) expect("}");
      result.bytes = std::max(result.bytes, result.initial_values.size() * result.type.bytes());
    }
    return result;
  }

  void registers(Scope& scope) {
    const Type declared = type();
    do {
      Scope::Registers& family = scope.registers[next()] = {declared};
      if (accept("<")) {
        family.count = number().value;
        expect(">");
      }
    } while (accept(","));
    expect(";");
  }

  void label_or_statement(Entry& entry, size_t scope) {
    Statement statement{.line = line(), .scope = scope};
    if (accept("@")) statement.guard = operand();
    statement.opcode = next();
    if (accept(":")) {
      entry.scopes[scope].labels[statement.opcode] = entry.statements.size();
      return;
    }
    if (peek() != ";") {
      do statement.operands.push_back(operand());
      while (accept(","));
    }
    expect(";");
    entry.statements.push_back(std::move(statement));
  }

  void block(Entry& entry, size_t parent) {
    const size_t scope = entry.scopes.size();
    entry.scopes.push_back({parent});
    while (!accept("}")) {
      if (accept("{")) {
        block(entry, scope);
      } else if (accept(".reg")) {
        registers(entry.scopes[scope]);
      } else if (peek() == ".loc") {
        skip_line();
      } else if (accept(".pragma")) {
        while (!accept(";")) next();
      } else if (peek().starts_with('.')) {
        if (peek() == ".param") refuse("calls are not supported");
        entry.variables.push_back(variable());
        expect(";");
      } else {
        label_or_statement(entry, scope);
      }
    }
  }

  std::array<uint32_t, 3> extents() {
    std::array<uint32_t, 3> result{1, 1, 1};
    for (uint32_t& extent : result) {
      extent = number().value;
      if (!accept(",")) break;
    }
    return result;
  }

  Entry entry() {
    Entry result{.name = next()};
    if (accept("(") && !accept(")")) {
      do result.variables.push_back(variable());
      while (accept(","));
      expect(")");
    }
    while (!accept("{")) {
      if (accept(".reqntid")) {
        result.required_threads = extents();
      } else if (accept(".maxntid") || accept(".minnctapersm") || accept(".maxnreg")) {
        extents();  // They guide register allocation.
      } else {
        refuse(fmt::format("'{}' is not supported", peek()));
      }
    }
    block(result, 0);
    return result;
  }
};

}  // namespace

Source parse(std::string_view text) { return Parser(text).source(); }

}  // namespace anyshape::ptx
