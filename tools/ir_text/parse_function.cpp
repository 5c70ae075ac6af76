#include "ir_text/parse_function.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/mix.h"
#include "sym/parse.h"
#include "tensor/eval/evaluate_compute.h"
#include "tensor/groups.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"
#include "tensor/text/scalar_text.h"
#include "tensor/text/text.h"

namespace anyshape::tensor {
namespace {

using sym::TokenKind;

constexpr size_t most_elided_bytes = size_t{256} << 20U;

uint64_t arbitrary_element(DType type, Value value, size_t position) {
  const uint64_t noise = mix(mix(mix(0, value), position), 0) >> 40U;
  if (!is_float(type)) return (noise >> 14U) % 2;
  return constant(type, static_cast<double>(noise) / (1U << 23U) - 1)->bits;
}

// Only the first elements are made one by one, and then repeat. Their number is a prime, so that
// rows still differ.
std::vector<std::byte> arbitrary_elements(DType type, Value value, size_t count) {
  constexpr size_t period = 16381;
  const size_t size = size_of(type);
  std::vector<std::byte> bytes(count * size);
  for (size_t i = 0; i < std::min(count, period); ++i) {
    const uint64_t bits = arbitrary_element(type, value, i);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  for (size_t done = period * size; done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
  return bytes;
}

class Parser {
 public:
  Parser(sym::Lexer& lexer, size_t& elided_bytes) : lexer_(lexer), elided_bytes_(elided_bytes) {}

  Function parse() {
    while (!lexer_.at(TokenKind::end) && (depth_ == 0 || !lexer_.at("}"))) {
      parse_line();
      lexer_.end_line();
    }
    return std::move(function_);
  }

 private:
  void parse_line() {
    if (lexer_.accept("symbol")) {
      sym::parse_declaration(lexer_, sizes_);
    } else if (lexer_.accept("check")) {
      function_.checks.push_back(parse_check());
    } else if (lexer_.accept("site")) {
      lexer_.expect(std::to_string(function_.index_sites.size()));
      function_.index_sites.push_back(lexer_.string());
    } else if (lexer_.accept("output")) {
      std::string name = lexer_.string();
      lexer_.expect("=");
      function_.outputs.push_back({std::move(name), parse_value()});
    } else if (lexer_.accept("%")) {
      lexer_.expect(std::to_string(function_.size()));
      lexer_.expect("=");
      function_.add(parse_op());
    } else {
      lexer_.expected("a value, 'symbol', 'check', 'site' or 'output'");
    }
  }

  module::Check parse_check() {
    module::Check check{.condition = sym::parse_condition(lexer_, sizes_)};
    if (lexer_.followed_by(":")) {
      check.origin = lexer_.string();
      lexer_.expect(":");
    }
    check.message = lexer_.string();
    while (lexer_.accept(",")) check.values.push_back(sym::parse_expr(lexer_, sizes_));
    return check;
  }

  Value parse_value() {
    lexer_.expect("%");
    const int64_t value = lexer_.integer();
    if (value < 0 || value >= function_.size()) {
      lexer_.fail(fmt::format("%{} is used before its definition", value));
    }
    return static_cast<Value>(value);
  }

  // One of the enumerators up to `last`.
  template <class Enum>
  Enum parse_name(Enum last, std::string_view (*name_of)(Enum), const char* what) {
    for (int number = 0; number <= static_cast<int>(last); ++number) {
      const auto value = static_cast<Enum>(number);
      if (lexer_.accept(name_of(value))) return value;
    }
    lexer_.expected(what);
  }

  MemorySpace parse_space() {
    for (const MemorySpace space :
         {MemorySpace::host, MemorySpace::device, MemorySpace::workgroup, MemorySpace::private_}) {
      if (lexer_.accept(space_name(space))) return space;
    }
    lexer_.expected("a memory space: host, device, workgroup or private");
  }

  // A name in an input's shape is a size, unless a `symbol` line has said more.
  void declare_sizes() {
    for (sym::Lexer ahead = lexer_; !ahead.at("]") && !ahead.at(TokenKind::end); ahead.take()) {
      const std::string name(ahead.peek().text);
      if (ahead.at(TokenKind::name)) sizes_.emplace(name, sym::symbol(name));
    }
  }

  Op parse_op() {
    Op op{.kind = parse_name(OpKind::check, kind_name, "an operation")};
    if (op.kind == OpKind::input) op.name = lexer_.string();
    if (lexer_.accept("binds")) {
      lexer_.expect("[");
      lexer_.list("]", [&] { op.binds.push_back(sym::parse_declaration(lexer_, sizes_)); });
    }
    if (!is_statement(op)) {
      op.type = parse_type(lexer_);
      if (op.kind == OpKind::input && depth_ == 0) declare_sizes();
      op.shape = sym::parse_list(lexer_, sizes_);
    }
    if (lexer_.accept("strides")) op.strides = sym::parse_list(lexer_, sizes_);
    if (lexer_.accept("memory_space")) op.space = parse_space();
    if (lexer_.accept("vector_axis")) op.vector_axis = lexer_.small_integer();
    if (lexer_.accept("fused_into")) {
      lexer_.expect("%");
      op.fused_into = lexer_.small_integer();
    }
    op.is_also_stored = lexer_.accept("also_stored");
    if (lexer_.accept("group")) {
      op.group_kind = parse_name(last_group_kind, group_kind_name, "a kind of group");
    }
    if (lexer_.accept("role")) op.role = parse_name(last_role, role_name, "a role");
    parse_contents(op);
    if (lexer_.accept("reason")) op.copy_reason = lexer_.string();
    if (lexer_.accept("from")) {
      do {
        op.origins.push_back(lexer_.string());
      } while (lexer_.accept(","));
    }
    return op;
  }

  void parse_operands(Op& op) {
    do {
      op.operands.push_back(parse_value());
    } while (lexer_.accept(","));
  }

  Reducer parse_reducer() {
    for (const Reducer reducer : {Reducer::sum, Reducer::product, Reducer::min, Reducer::max}) {
      if (lexer_.accept(reducer_name(reducer))) return reducer;
    }
    return Reducer::none;
  }

  void parse_contents(Op& op) {
    switch (op.kind) {
      case OpKind::input:
        break;
      case OpKind::constant:
        op.data = parse_data(op);
        break;
      case OpKind::compute:
        parse_compute(op);
        break;
      case OpKind::view:
        op.operands = {parse_value()};
        op.map = sym::parse_list(lexer_, scope_of(op));
        break;
      case OpKind::insert:
        parse_operands(op);
        lexer_.expect("at");
        op.map = sym::parse_list(lexer_, sizes_);
        break;
      case OpKind::concat:
      case OpKind::scatter:
      case OpKind::scan:
      case OpKind::sort:
        lexer_.expect("axis");
        op.axis = lexer_.small_integer();
        op.reducer = parse_reducer();
        op.descending = lexer_.accept("descending");
        parse_operands(op);
        break;
      case OpKind::host_call:
        op.name = lexer_.string();
        op.map = sym::parse_list(lexer_, sizes_);
        parse_operands(op);
        break;
      case OpKind::alloc:
        if (lexer_.at("%")) op.operands = {parse_value()};
        break;
      case OpKind::reshape:
      case OpKind::contiguous:
      case OpKind::alias:
      case OpKind::read_dim:
        op.operands = {parse_value()};
        break;
      case OpKind::result:
        op.operands = {parse_value()};
        op.axis = function_.size() - op.operands[0] - 1;
        break;
      case OpKind::if_:
      case OpKind::loop:
        parse_regions(op);
        break;
      case OpKind::define:
        lexer_.expect("as");
        op.map = sym::parse_list(lexer_, sizes_);
        break;
      case OpKind::check:
        op.condition = std::make_shared<const module::Check>(parse_check());
        break;
    }
  }

  // Gives the symbols that are bound at its end.
  sym::Scope parse_region(Op& op) {
    lexer_.expect("{");
    lexer_.end_line();
    if (depth_ == sym::deepest_nesting) lexer_.fail("the regions are nested too deeply");
    Parser inner(lexer_, elided_bytes_);
    inner.sizes_ = sizes_;
    inner.depth_ = depth_ + 1;
    op.regions.push_back(std::make_shared<const Function>(inner.parse()));
    lexer_.expect("}");
    return std::move(inner.sizes_);
  }

  void parse_regions(Op& op) {
    const bool is_loop = op.kind == OpKind::loop;
    if (is_loop) lexer_.expect("limit");
    op.map = {is_loop ? sym::parse_expr(lexer_, sizes_) : sym::parse_condition(lexer_, sizes_)};
    lexer_.expect("with");
    lexer_.expect("(");
    lexer_.list(")", [&] { op.operands.push_back(parse_value()); });
    const sym::Scope at_end = parse_region(op);
    if (is_loop) {
      op.map.push_back(lexer_.accept("while") ? sym::parse_condition(lexer_, at_end) : 0);
    } else {
      lexer_.expect("else");
      parse_region(op);
    }
  }

  sym::Scope scope_of(const Op& op) const {
    sym::Scope scope = sizes_;
    int axis = 0;
    for (const sym::Expr& index : output_axes(op.shape)) scope[output_axis_name(axis++)] = index;
    axis = 0;
    for (const sym::Expr& index : reduction_axes(op.reduction)) {
      scope[reduction_axis_name(axis++)] = index;
    }
    return scope;
  }

  void parse_compute(Op& op) {
    if (lexer_.followed_by("[")) op.reducer = parse_reducer();
    if (op.reducer != Reducer::none) {
      op.reduction = sym::parse_list(lexer_, sizes_);
      if (lexer_.accept("needs")) {
        lexer_.expect("[");
        op.reduction_bound = sym::parse_expr(lexer_, scope_of(op));
        lexer_.expect("]");
      }
    }
    op.body = parse_scalar(lexer_, scope_of(op), [&] {
      const Value value = parse_value();
      return LoadSource{value, function_[value].type};
    });
  }

  Bytes parse_data(const Op& op) {
    const auto shape = static_shape(op.shape);
    if (!shape) lexer_.fail("a constant must have a static shape");
    if (std::ranges::any_of(*shape, [](int64_t extent) { return extent < 0; })) {
      lexer_.fail("an extent is negative");
    }
    const size_t count = element_count(*shape);
    const size_t size = size_of(op.type);
    lexer_.expect("{");
    if (lexer_.accept("...")) {
      elided_bytes_ += count * size;
      if (elided_bytes_ > most_elided_bytes) {
        lexer_.fail(fmt::format("'...' may stand for {} bytes in all", most_elided_bytes));
      }
      lexer_.expect("}");
      return Bytes::own(arbitrary_elements(op.type, function_.size(), count));
    }
    std::vector<std::byte> bytes;
    lexer_.list("}", [&] {
      const uint64_t bits = parse_element(lexer_, op.type);
      bytes.resize(bytes.size() + size);
      std::memcpy(&bytes[bytes.size() - size], &bits, size);
    });
    if (const size_t given = bytes.size() / size; given != count) {
      lexer_.fail(fmt::format("{} elements are given, but {} are needed", given, count));
    }
    return Bytes::own(std::move(bytes));
  }

  sym::Lexer& lexer_;
  size_t& elided_bytes_;  // In the whole text.
  sym::Scope sizes_;
  int depth_ = 0;  // Of regions.
  Function function_;
};

}  // namespace

Function parse_function(std::string_view text) {
  sym::Lexer lexer(text);
  size_t elided_bytes = 0;
  Function function = Parser(lexer, elided_bytes).parse();
  share_index_sites(function);
  return function;
}

}  // namespace anyshape::tensor
