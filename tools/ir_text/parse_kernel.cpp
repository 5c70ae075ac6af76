#include "ir_text/parse_kernel.h"

#include <algorithm>

#include "base/error.h"
#include "kernel/copies.h"
#include "kernel/text.h"
#include "sym/parse.h"
#include "tensor/text/scalar_text.h"
#include "tensor/text/text.h"

namespace anyshape::kernel {
namespace {

using sym::Scope;
using sym::TokenKind;
using tensor::Reducer;

// Bounds that leave one value give a constant, but a statement's variable must be a symbol.
sym::Expr define(const std::string& name, const sym::Expr& bounded, Scope& scope) {
  const int64_t least = std::min<int64_t>(bounded.offset(), 0);
  return scope[name] =
             bounded.is_symbol() ? bounded : sym::symbol(name, {least, sym::Range::highest});
}

class KernelParser {
 public:
  explicit KernelParser(std::string_view text) : lexer_(text) {}

  Kernel parse() {
    lexer_.expect("kernel");
    if (!lexer_.at("(")) kernel_.name = lexer_.name();
    lexer_.expect("(");
    while (lexer_.at(TokenKind::name)) {
      parse_argument();
      if (!lexer_.accept(",")) break;
    }
    Scope scope;
    if (lexer_.accept(";")) {
      lexer_.list(")", [&] { kernel_.scalars.push_back(sym::parse_declaration(lexer_, scope)); });
    } else {
      lexer_.expect(")");
    }
    if (lexer_.accept("threads")) {
      kernel_.threads = lexer_.small_integer();
      for (const sym::Expr& built_in : {subgroup_count(), subgroup_index(), is_elected()}) {
        scope.emplace(built_in.name(), built_in);
      }
    }
    kernel_.body = parse_block(scope);
    lexer_.end_line();
    if (!lexer_.at(TokenKind::end)) lexer_.expected("the end of the text");
    return std::move(kernel_);
  }

 private:
  // −1 for none.
  int find_buffer(std::string_view name) const {
    for (size_t buffer = 0; buffer < kernel_.buffers.size(); ++buffer) {
      if (kernel_.buffers[buffer].name == name) return static_cast<int>(buffer);
    }
    return -1;
  }

  void parse_argument() {
    Buffer buffer{.name = lexer_.name()};
    if (find_buffer(buffer.name) != -1) {
      lexer_.fail(fmt::format("two arguments are named '{}'", buffer.name));
    }
    lexer_.expect(":");
    if (lexer_.accept(tensor::space_name(MemorySpace::device))) buffer.space = MemorySpace::device;
    buffer.type = tensor::parse_type(lexer_);
    kernel_.buffers.push_back(std::move(buffer));
  }

  int parse_buffer() {
    const int buffer = find_buffer(lexer_.peek().text);
    if (buffer == -1) lexer_.expected("a buffer");
    lexer_.take();
    return buffer;
  }

  sym::Expr parse_subscript(const Scope& scope) {
    lexer_.expect("[");
    sym::Expr index = sym::parse_expr(lexer_, scope);
    lexer_.expect("]");
    return index;
  }

  Block parse_block(Scope scope) {
    Block block;
    lexer_.expect("{");
    if (++depth_ > sym::deepest_nesting) lexer_.fail("the blocks are nested too deeply");
    if (lexer_.at(TokenKind::line_end)) lexer_.take();
    while (!lexer_.accept("}")) {
      block.push_back(parse_statement(scope));
      if (!lexer_.at("}")) lexer_.end_line();
    }
    --depth_;
    return block;
  }

  Statement parse_store_as(StatementKind kind, Scope& scope) {
    Statement statement = parse_store(scope);
    statement.kind = kind;
    return statement;
  }

  Statement parse_statement(Scope& scope) {
    if (lexer_.followed_by("[")) return parse_store(scope);
    if (lexer_.accept("for")) return parse_loop(scope);
    if (lexer_.accept("allocate")) return parse_allocation(scope);
    if (lexer_.accept("matrix")) return parse_store_as(StatementKind::matrix, scope);
    if (lexer_.accept("copy")) return parse_store_as(StatementKind::copy, scope);
    if (lexer_.accept("commit")) return commit_copies();
    if (lexer_.accept("wait")) return wait_for_copies(sym::parse_expr(lexer_, scope));
    if (lexer_.accept("barrier")) return barrier();
    if (lexer_.accept("reduce")) return parse_collective(StatementKind::reduce, scope);
    if (lexer_.accept("subgroup_reduce")) {
      Statement reduction = parse_collective(StatementKind::subgroup_reduce, scope);
      if (lexer_.accept("cluster")) reduction.cluster = lexer_.small_integer();
      return reduction;
    }
    if (lexer_.accept("if")) {
      sym::Expr condition = sym::parse_condition(lexer_, scope);
      Block body = parse_block(scope);
      return branch(std::move(condition), std::move(body),
                    lexer_.accept("else") ? parse_block(scope) : Block{});
    }
    if (lexer_.accept("let")) return parse_let(scope);
    if (!lexer_.accept("prefetch")) lexer_.expected("a statement");
    const int buffer = parse_buffer();
    sym::Expr index = parse_subscript(scope);
    return prefetch(buffer, std::move(index), lexer_.accept("once") ? Reuse::none : Reuse::likely);
  }

  tensor::Scalar parse_value(const Scope& scope) {
    return tensor::parse_scalar(lexer_, scope, [&] {
      const int source = parse_buffer();
      return tensor::LoadSource{source, kernel_.buffers[source].type};
    });
  }

  Statement parse_let(Scope& scope) {
    if (!lexer_.followed_by("=")) {
      sym::Expr variable = sym::parse_declaration(lexer_, scope);
      lexer_.expect(":");
      lexer_.expect("=");
      return let_data(std::move(variable), parse_value(scope));
    }
    const std::string name = lexer_.name();
    lexer_.expect("=");
    const sym::Expr value = sym::parse_expr(lexer_, scope);
    return let(define(name, sym::symbol(name, value.range()), scope), value);
  }

  Statement parse_loop(Scope scope) {
    const std::string name = lexer_.name();
    lexer_.expect("in");
    const sym::Expr extent = sym::parse_expr(lexer_, scope);
    LoopKind kind = LoopKind::serial;
    for (const LoopKind named :
         {LoopKind::task, LoopKind::unrolled, LoopKind::vector, LoopKind::thread}) {
      if (lexer_.accept(kind_name(named))) kind = named;
    }
    const sym::Expr variable = define(name, sym::index(name, extent), scope);
    return loop(kind, variable, extent, parse_block(scope));
  }

  // Several statements may allocate one buffer.
  Statement parse_allocation(const Scope& scope) {
    const std::string name = lexer_.name();
    lexer_.expect(":");
    const MemorySpace space = lexer_.accept(tensor::space_name(MemorySpace::workgroup))
                                  ? MemorySpace::workgroup
                                  : MemorySpace::private_;
    const DType type = tensor::parse_type(lexer_);
    if (find_buffer(name) == -1) kernel_.buffers.push_back({name, type, space});
    const int buffer = find_buffer(name);
    if (kernel_.buffers[buffer].type != type || kernel_.buffers[buffer].space != space) {
      lexer_.fail(fmt::format("'{}' already has another type or memory space", name));
    }
    Statement allocation = allocate(buffer, parse_subscript(scope));
    if (lexer_.accept("matrices")) {
      Matrices& matrices = kernel_.buffers[buffer].matrices.emplace();
      parse_pair(matrices.rows, matrices.columns);
      matrices.has_fragments = lexer_.accept("fragments");
      if (lexer_.accept("bf16")) matrices.half = DType::bf16;
      if (lexer_.accept("strides")) parse_pair(matrices.row_stride, matrices.column_stride);
    }
    return allocation;
  }

  void parse_pair(int& first, int& second) {
    first = lexer_.small_integer();
    lexer_.expect(",");
    second = lexer_.small_integer();
  }

  Statement parse_collective(StatementKind kind, const Scope& scope) {
    for (const Reducer reducer : {Reducer::sum, Reducer::product, Reducer::min, Reducer::max}) {
      if (!lexer_.accept(tensor::reducer_name(reducer))) continue;
      const int buffer = parse_buffer();
      return {.kind = kind, .value = parse_subscript(scope), .buffer = buffer, .reducer = reducer};
    }
    lexer_.expected("a reducer");
  }

  Reducer parse_assignment() {
    if (lexer_.accept("+=")) return Reducer::sum;
    if (lexer_.accept("*=")) return Reducer::product;
    Reducer reducer = Reducer::none;
    for (const Reducer named : {Reducer::min, Reducer::max}) {
      if (lexer_.accept(tensor::reducer_name(named))) reducer = named;
    }
    lexer_.expect("=");
    return reducer;
  }

  Statement parse_store(const Scope& scope) {
    const int buffer = parse_buffer();
    sym::Expr index = parse_subscript(scope);
    const Reducer reducer = parse_assignment();
    tensor::Scalar stored = parse_value(scope);
    std::vector<sym::Expr> guards;
    if (lexer_.accept("if")) guards = sym::parse_conditions(lexer_, scope);
    return store(buffer, std::move(index), std::move(stored), reducer, std::move(guards));
  }

  sym::Lexer lexer_;
  Kernel kernel_;
  int depth_ = 0;
};

}  // namespace

Kernel parse_kernel(std::string_view text) { return KernelParser(text).parse(); }

}  // namespace anyshape::kernel
