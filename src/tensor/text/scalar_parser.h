#pragma once

#include <vector>

#include "tensor/operations.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::tensor {

/// The grammar of tensor/text/scalar_text.h, for a dialect to extend. All of the constructor's
/// arguments must outlive it.
class ScalarParser {
 public:
  ScalarParser(sym::Lexer& lexer, const sym::Scope& scope) : lexer_(lexer), scope_(scope) {}
  virtual ~ScalarParser() = default;

 protected:
  /// With no operation that binds more loosely than `binding`.
  virtual Scalar expression(Binding binding);
  /// An expression in parentheses, a call or a constant.
  virtual Scalar primary();
  /// Checks the operands, and blames the token `place`.
  virtual Scalar build(const Operation& operation, std::vector<Scalar> operands,
                       const sym::Token& place);

  Scalar expression() { return expression(Binding::comparison); }
  const Operation* accept_operation(Binding binding);
  /// After the opening parenthesis.
  std::vector<Scalar> arguments();

  sym::Lexer& lexer_;
  const sym::Scope& scope_;

 private:
  Scalar literal();
  Scalar conversion();

  int terms_ = 0;
};

}  // namespace anyshape::tensor
