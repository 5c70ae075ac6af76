#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sym/expr.h"
#include "sym/lexer.h"

namespace anyshape::sym {

/// What each name stands for.
using Scope = std::map<std::string, Expr, std::less<>>;

/// Reads what `to_string` prints, and simplifies it. A leading minus applies to the whole term.
Expr parse_expr(Lexer& lexer, const Scope& scope);
/// All of `text`, in which the names are those of `symbols`.
Expr parse_expr(std::string_view text, std::span<const Expr> symbols);

// The forms that the IRs build from expressions, each with its printer.

/// "[n, 8]".
std::string list_text(std::span<const Expr> exprs);
std::vector<Expr> parse_list(Lexer& lexer, const Scope& scope);

/// `condition` ≥ 0 as a comparison without negative terms: "i >= 1", "i < n - 1", "i <= n".
std::string condition_text(const Expr& condition);
Expr parse_condition(Lexer& lexer, const Scope& scope);
/// Conditions joined by "and".
std::string conditions_text(std::span<const Expr> conditions);
std::vector<Expr> parse_conditions(Lexer& lexer, const Scope& scope);

/// "n" for a size, otherwise "n in [1, 512]" or "n in [-inf, inf]". Parsing adds it to `scope`.
std::string declaration_text(std::string_view name, Range range);
Expr parse_declaration(Lexer& lexer, Scope& scope);

}  // namespace anyshape::sym
