#pragma once

#include <map>
#include <string>

#include "language/bounds.h"
#include "sym/parse.h"
#include "tensor/function.h"

namespace anyshape::language {

/// What the parts of one definition can refer to.
struct Context {
  tensor::Function& function;  ///< Gains the checks and the index sites of the definition.
  const std::map<std::string, tensor::Value, std::less<>>& tensors;
  sym::Scope integers;  ///< The sizes, and then the axes.
  Domain domain;
  std::string origin;  ///< As "'y' on line 3".
};

/// Reads an expression in sizes and axes, and requires its divisors to be positive.
sym::Expr parse_integer(sym::Lexer& lexer, Context& context);

/// Reads the value of an element: the grammar of tensor/text/scalar_text.h, with sizes, axes and
/// tensors of rank 0 as plain names, numbers that take the type of their partners, more
/// comparisons, and loads that are proved or checked to stay inside their tensors.
tensor::Scalar parse_value(sym::Lexer& lexer, Context& context);

/// Whether the lexer is at something like "sum(… for".
bool at_reduction(const sym::Lexer& lexer);

/// A copy of `lexer` at the first token, outside further brackets, that is one of `ends`, or else
/// closes a bracket, the line or the text.
sym::Lexer skip_to(sym::Lexer lexer, std::initializer_list<std::string_view> ends);

}  // namespace anyshape::language
