#include "language/directives.h"

#include <initializer_list>
#include <utility>

#include "base/text.h"
#include "language/text.h"
#include "tensor/spaces.h"

namespace anyshape::language {
namespace {

using schedule::Tail;
using sym::TokenKind;

template <typename Value>
Value one_of(sym::Lexer& lexer, std::initializer_list<std::pair<std::string_view, Value>> words) {
  for (const auto& [word, value] : words) {
    if (lexer.accept(word)) return value;
  }
  lexer.expected("one of " + join(words, [](const auto& choice) { return choice.first; }));
}

class DirectiveParser {
 public:
  DirectiveParser(sym::Lexer& lexer, bool is_for_gpu) : lexer_(lexer), is_for_gpu_(is_for_gpu) {}

  Directive parse() {
    directive_.token = lexer_.peek();
    directive_.primitive = one_of<Primitive>(lexer_, {{"split", Primitive::split},
                                                      {"merge", Primitive::merge},
                                                      {"reorder", Primitive::reorder},
                                                      {"bind", Primitive::bind},
                                                      {"unroll", Primitive::unroll},
                                                      {"vectorize", Primitive::vectorize},
                                                      {"rfactor", Primitive::rfactor},
                                                      {"compute_at", Primitive::compute_at},
                                                      {"compute_with", Primitive::compute_with},
                                                      {"compute_whole", Primitive::compute_whole},
                                                      {"store_in", Primitive::store_in},
                                                      {"pad_rows", Primitive::pad_rows},
                                                      {"pipeline", Primitive::pipeline},
                                                      {"cache_read", Primitive::cache_read},
                                                      {"cache_write", Primitive::cache_write},
                                                      {"inline", Primitive::inline_}});
    operands();
    return std::move(directive_);
  }

 private:
  void operands() {
    switch (directive_.primitive) {
      case Primitive::inline_:
      case Primitive::pad_rows:
        return tensor();
      case Primitive::cache_read:
        tensor();
        lexer_.expect("in");
        [[fallthrough]];
      case Primitive::cache_write:
        tensor();
        return new_name("as");
      case Primitive::split:
        return split();
      case Primitive::merge:
        loop();
        lexer_.expect(",");
        loops();
        return new_name("into");
      case Primitive::reorder:
      case Primitive::unroll:
      case Primitive::compute_whole:
        return loops();
      case Primitive::bind:
        return bind();
      case Primitive::vectorize:
        return loop();
      case Primitive::rfactor:
        loop();
        if (lexer_.accept("keeping")) loops();
        return;
      case Primitive::pipeline:
        loop();
        lexer_.expect("depth");
        directive_.depth = lexer_.integer();
        return;
      case Primitive::compute_at:
      case Primitive::compute_with:
        tensor();
        lexer_.expect(",");
        return loop();
      case Primitive::store_in:
        tensor();
        lexer_.expect(",");
        directive_.space = parse_space(lexer_);
        return;
    }
  }

  void split() {
    constexpr int64_t greatest_factor = int64_t{1} << 20U;
    constexpr int64_t most_bodies = 16;
    loop();
    lexer_.expect("by");
    const sym::Token factor = lexer_.peek();
    directive_.factor = lexer_.integer();
    if (directive_.factor < 1 || directive_.factor > greatest_factor) {
      lexer_.fail_at(factor, fmt::format("a factor must be from 1 to {}", greatest_factor));
    }
    new_name("into");
    new_name(",");
    if (!lexer_.accept("tail")) return;
    directive_.tail = one_of<Tail>(
        lexer_, {{"guard", Tail::guard}, {"peel", Tail::peel}, {"every", Tail::every}});
    if (directive_.tail == Tail::every && directive_.factor > most_bodies) {
      lexer_.fail_at(factor, fmt::format("'tail every' takes a factor of {} at most", most_bodies));
    }
  }

  void bind() {
    loops();
    lexer_.expect("to");
    const sym::Token word = lexer_.peek();
    directive_.workers = one_of<Workers>(lexer_, {{"tasks", Workers::tasks},
                                                  {"workgroups", Workers::workgroups},
                                                  {"threads", Workers::threads}});
    if (is_for_gpu_ == (directive_.workers == Workers::tasks)) {
      lexer_.fail_at(word, is_for_gpu_ ? "a GPU's loops are bound to workgroups or to threads"
                                       : "a CPU's loops are bound to tasks");
    }
    if (directive_.workers != Workers::threads && directive_.loops.size() > 1) {
      lexer_.fail_at(directive_.loops[1].token,
                     fmt::format("only one loop is bound to {}; merge these first", word.text));
    }
  }

  void tensor() {
    if (!lexer_.at(TokenKind::name)) lexer_.expected("the name of a tensor");
    directive_.tensors.push_back(lexer_.take());
  }

  void new_name(std::string_view after) {
    lexer_.expect(after);
    directive_.new_names.push_back(take_new_name(lexer_));
  }

  // Only the first loop of a directive needs its tensor's name as a prefix.
  void loop() {
    const sym::Token token = lexer_.peek();
    const size_t dot = token.text.find('.');
    const bool is_bare = dot == std::string_view::npos;
    if (!lexer_.at(TokenKind::name) || (is_bare && directive_.loops.empty())) {
      lexer_.expected("a loop, as in TENSOR.AXIS");
    }
    const std::string stage(is_bare ? directive_.loops[0].stage : token.text.substr(0, dot));
    if (!directive_.loops.empty() && stage != directive_.loops[0].stage) {
      lexer_.fail("the loops of one step must belong to one tensor");
    }
    directive_.loops.push_back(
        {token, stage, std::string(token.text.substr(is_bare ? 0 : dot + 1))});
    lexer_.take();
  }

  void loops() {
    do {
      loop();
    } while (lexer_.accept(","));
  }

  sym::Lexer& lexer_;
  bool is_for_gpu_;
  Directive directive_;
};

// How many copies of the loop body the directive's tail strategy may generate.
int64_t versions_of(const Directive& directive) {
  if (directive.tail == Tail::guard) return 1;
  return directive.tail == Tail::peel ? 2 : directive.factor;
}

bool changes_stages(const Directive& directive) {
  return directive.primitive <= Primitive::cache_write;
}

}  // namespace

MemorySpace parse_space(sym::Lexer& lexer) {
  const std::optional<MemorySpace> space = tensor::space_named(lexer.peek().text);
  if (!space) lexer.expected("one of host, device, workgroup, private");
  lexer.take();
  return *space;
}

std::vector<Directive> parse_directives(sym::Lexer& lexer, bool is_for_gpu) {
  constexpr int64_t most_versions = 1024;
  std::vector<Directive> directives;
  int64_t versions = 1;
  lexer.expect("{");
  if (!lexer.at("}")) lexer.end_line();
  while (!lexer.at("}") && !lexer.at(TokenKind::end)) {
    Directive directive = DirectiveParser(lexer, is_for_gpu).parse();
    if (changes_stages(directive) && !directives.empty() && !changes_stages(directives.back())) {
      lexer.fail_at(directive.token,
                    fmt::format("'{}' changes the tensors, so it must come before '{}'",
                                directive.token.text, directives.back().token.text));
    }
    versions *= versions_of(directive);
    if (versions > most_versions) {
      lexer.fail_at(directive.token,
                    fmt::format("the tails ask for more than {} bodies in all", most_versions));
    }
    directives.push_back(std::move(directive));
    lexer.end_line();
  }
  lexer.expect("}");
  return directives;
}

}  // namespace anyshape::language
