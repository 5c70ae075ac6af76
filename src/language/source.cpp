#include "language/source.h"

#include <algorithm>
#include <set>
#include <utility>

#include "language/expression.h"
#include "language/text.h"
#include "sym/text.h"
#include "tensor/rewrite.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::language {
namespace {

using sym::Expr;
using sym::Token;
using sym::TokenKind;
using tensor::Reducer;
using tensor::Value;

// A size's symbol has the user's name, unless the compiler reserves that name.
Expr size_symbol(const std::string& name) {
  const bool is_like_axis = name.size() > 1 && name.find_first_of("ird") == 0 &&
                            name.find_first_not_of("0123456789", 1) == std::string::npos;
  const bool is_taken = is_like_axis || name == module::threads_symbol || name == "writer" ||
                        kernel::is_built_in(name);
  return sym::symbol(is_taken ? name + ".." : name);
}

class KernelParser {
 public:
  KernelParser(std::string_view text, sym::Lexer& lexer, std::vector<sym::TextError>& warnings)
      : text_(text), lexer_(lexer), warnings_(warnings) {}

  KernelSource parse() {
    lexer_.expect("kernel");
    kernel_.name = take_new_name(lexer_);
    kernel_.signature.graph_name = kernel_.name.text;
    lexer_.expect("(");
    lexer_.list(")", [&] { parameter(); });
    lexer_.expect("->");
    std::vector<Token> results;
    do {
      results.push_back(take_new_name(lexer_));
    } while (lexer_.accept(","));
    lexer_.accept("\n");
    lexer_.expect("{");
    lexer_.accept("\n");
    while (!lexer_.at("}") && !lexer_.at(TokenKind::end)) {
      lexer_.at("schedule") ? schedule() : definition();
      if (!lexer_.at("}")) lexer_.end_line();
    }
    lexer_.expect("}");
    for (const Token& result : results) add_output(result);
    drop_unused();
    return std::move(kernel_);
  }

 private:
  // Tensors, sizes and the axes of one definition all differ in their names. `open` is the tensor
  // that is being defined.
  Token new_name(sym::Lexer& lexer, const sym::Scope& integers, std::string_view open = {}) const {
    const Token name = take_new_name(lexer);
    if (tensors_.contains(name.text) || integers.contains(name.text) || name.text == open) {
      lexer.fail_at(name, fmt::format("'{}' is already defined", name.text));
    }
    return name;
  }

  void add(const Token& name, tensor::Op op) {
    op.name = name.text;
    tensors_.emplace(name.text, kernel_.function.add(std::move(op)));
    places_.push_back(name);
  }

  void parameter() {
    const Token name = new_name(lexer_, sizes_);
    lexer_.expect(":");
    module::DeclaredTensor declared{std::string(name.text), tensor::parse_type(lexer_)};
    add(name, tensor::input_op({}, declared.type, {}));
    tensor::Shape& shape = kernel_.function.ops.back().shape;
    const auto dimension = [&] {
      if (lexer_.at(TokenKind::number)) {
        shape.emplace_back(lexer_.integer());
        declared.shape.push_back({shape.back().offset()});
        return;
      }
      const std::string size(new_name(lexer_, {}).text);
      shape.push_back(sizes_.emplace(size, size_symbol(size)).first->second);
      declared.shape.push_back({.name = size});
    };
    if (lexer_.accept("[")) lexer_.list("]", dimension);
    kernel_.signature.inputs.push_back(std::move(declared));
  }

  // "i < n". Its length depends on the sizes alone.
  void axis(sym::Lexer& lexer, Context& context, tensor::Op& op, bool reduces,
            std::vector<std::string>& names) {
    const Token name = new_name(lexer, context.integers, op.name);
    if (!lexer.accept("<")) lexer.expected(fmt::format("a length, as in '{} < n'", name.text));
    Context of_sizes{context.function, tensors_, sizes_, {}, context.origin};
    const Expr length = parse_integer(lexer, of_sizes);
    tensor::Shape& extents = reduces ? op.reduction : op.shape;
    const auto number = static_cast<int>(extents.size());
    extents.push_back(extent_of(length));
    context.integers[std::string(name.text)] = context.domain.add_axis(
        reduces ? tensor::reduction_axis_name(number) : tensor::output_axis_name(number), length);
    names.emplace_back(name.text);
  }

  // The reduction axes are written after the body, but must be parsed first to be in scope there.
  void reduction(Context& context, tensor::Op& op, std::vector<std::string>& names) {
    const Token word = lexer_.peek();
    for (const Reducer reducer : {Reducer::sum, Reducer::product, Reducer::min, Reducer::max}) {
      if (lexer_.at(tensor::reducer_name(reducer))) op.reducer = reducer;
    }
    if (op.reducer == Reducer::none) lexer_.expected("sum, product, min or max");
    lexer_.take();
    lexer_.expect("(");
    sym::Lexer axes = skip_to(lexer_, {"for"});
    axes.expect("for");
    do {
      axis(axes, context, op, true, names);
    } while (axes.accept(",") || axes.accept("for"));
    axes.expect(")");
    op.body = parse_value(lexer_, context);
    lexer_.expect("for");
    lexer_ = axes;
    if (is_narrow(op.body->type) || op.body->type == DType::boolean) {
      lexer_.fail_at(
          word, fmt::format("'{}' is not defined on {}", word.text, short_name(op.body->type)));
    }
    if (!lexer_.at(TokenKind::line_end) && !lexer_.at(TokenKind::end) && !lexer_.at("}")) {
      lexer_.fail("a reduction is the whole right side of a definition; do the rest in another");
    }
  }

  void definition() {
    const Token name = new_name(lexer_, sizes_);
    const auto line = 1 + std::count(text_.begin(), name.text.begin(), '\n');
    Context context{
        kernel_.function, tensors_, sizes_, {}, fmt::format("'{}' on line {}", name.text, line)};
    tensor::Op op{.name = std::string(name.text), .origins = {context.origin}};
    Definition& defined = kernel_.definitions[op.name] = {name};
    std::vector<std::string>& names = defined.axis_names;
    if (lexer_.accept("[")) lexer_.list("]", [&] { axis(lexer_, context, op, false, names); });
    if (lexer_.accept("in")) defined.space = parse_space(lexer_);
    lexer_.expect("=");
    if (at_reduction(lexer_)) {
      reduction(context, op, names);
    } else {
      op.body = parse_value(lexer_, context);
    }
    op.type = op.body->type;
    add(name, std::move(op));
  }

  void schedule() {
    const Token heading = lexer_.take();
    const Token kind = lexer_.peek();
    const bool is_for_gpu = lexer_.accept("gpu");
    if (!is_for_gpu && !lexer_.accept("cpu")) lexer_.expected("'cpu' or 'gpu'");
    std::optional<Directives>& directives = is_for_gpu ? kernel_.for_gpu : kernel_.for_cpu;
    if (directives)
      lexer_.fail_at(kind, fmt::format("there is already a schedule for a {}", kind.text));
    lexer_.accept("\n");
    directives = {heading, parse_directives(lexer_, is_for_gpu)};
  }

  void add_output(const Token& name) {
    tensor::Function& function = kernel_.function;
    const auto found = tensors_.find(name.text);
    if (found == tensors_.end() || function[found->second].kind == tensor::OpKind::input) {
      lexer_.fail_at(name, fmt::format("the result '{}' needs a definition of its own", name.text));
    }
    if (std::ranges::count(function.outputs, found->second, &tensor::Output::value) > 0) {
      lexer_.fail_at(name, fmt::format("'{}' is a result already", name.text));
    }
    const tensor::Op& op = function[found->second];
    Definition& defined = kernel_.definitions.at(op.name);
    if (std::exchange(defined.space, {}).value_or(MemorySpace::device) != MemorySpace::device) {
      lexer_.fail_at(defined.name,
                     fmt::format("'{}' is a result, and so lies in device memory", name.text));
    }
    function.outputs.push_back({op.name, found->second});
    module::DeclaredTensor declared{op.name, op.type};
    for (const Expr& extent : op.shape) {
      declared.shape.push_back(
          {extent.constant().value_or(-1), extent.is_constant() ? "" : sym::to_string(extent)});
    }
    kernel_.signature.outputs.push_back(std::move(declared));
  }

  void drop_unused() {
    const std::vector<tensor::Uses> uses = tensor::find_uses(kernel_.function);
    for (size_t value = 0; value < uses.size(); ++value) {
      if (uses[value].is_output || !uses[value].users.empty()) continue;
      const std::string_view name = places_[value].text;
      warnings_.emplace_back(text_, name, fmt::format("'{}' is never read", name));
    }
    tensor::remove_dead_ops(kernel_.function);
  }

  std::string_view text_;
  sym::Lexer& lexer_;
  std::vector<sym::TextError>& warnings_;
  KernelSource kernel_;
  sym::Scope sizes_;
  std::map<std::string, Value, std::less<>> tensors_;
  std::vector<Token> places_;  // Of each value's name.
};

}  // namespace

Source parse_source(std::string_view text) {
  check_text(text);
  sym::Lexer lexer(text, sym::LineEnds::outside_brackets);
  Source source;
  std::set<std::string_view> names;
  try {
    do {
      const KernelSource& kernel =
          source.kernels.emplace_back(KernelParser(text, lexer, source.warnings).parse());
      if (!names.insert(kernel.name.text).second) {
        lexer.fail_at(kernel.name, fmt::format("there is already a kernel '{}'", kernel.name.text));
      }
      lexer.end_line();
    } while (!lexer.at(TokenKind::end));
  } catch (const sym::TextError&) {
    throw;
  } catch (const Error& error) {
    // The symbolic algebra reports an overflow without a source location, so add one.
    if (error.code() != ErrorCode::invalid_model) throw;
    lexer.fail(error.what());
  }
  return source;
}

}  // namespace anyshape::language
