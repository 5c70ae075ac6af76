#pragma once

#include <functional>
#include <set>
#include <string>

#include "tensor/function.h"

namespace anyshape::tensor {

/// Throws an `internal` error, naming the value, unless structure, types, ranks, the order of
/// operands and all symbols are sound. Extents that are not provably different pass, since run-time
/// checks compare them.
void verify(const Function& function);

/// What the verifiers of both IRs share. Each failure is an `internal` error that names `place`.
struct Verifier {
  std::string place;
  std::set<std::string, std::less<>> symbols;

  [[noreturn]] void fail(std::string_view problem) const;
  void require(bool condition, std::string_view problem) const;
  /// Every symbol must be among `symbols`.
  void verify(const sym::Expr& expr) const;
  /// Checks symbols, types and the number of operands; `verify_load` knows the sources.
  void verify(const Scalar& root, const std::function<void(const ScalarNode&)>& verify_load) const;
};

}  // namespace anyshape::tensor
