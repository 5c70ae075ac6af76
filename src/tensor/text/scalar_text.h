#pragma once

// The text form of scalar expressions, which Tensor IR and Kernel IR share:
//
//   1.5  3  true  1.5_f64  3_i32     constants: f32, i64 and bool need no suffix
//   index(i + 1)                     a symbolic integer as an i64
//   x[i, j]                          a load
//   x[i - 1 if i >= 1 else -inf]     … with guards, and a fill unless that is zero
//   x[d0, j where d0 = checked(y[i], n, site 0)]          … at an index that comes from data
//   f32(a)  bitcast_u32(a)  max(a, b)  fma(a, b, c)  select(a < b, a, b)  choose(i; a, b)
//   tile(NAME; a, b)                 a tile operation on words
//   {$0 = a + b; $0 * $0}            a node that is used twice, named

#include <functional>
#include <string>

#include "sym/parse.h"
#include "tensor/scalar.h"

namespace anyshape::tensor {

/// Equal expressions give equal text, however their nodes are shared.
std::string to_string(const Scalar& root, const std::function<std::string(int)>& source_name);
/// Names sources as values: "%0".
std::string to_string(const Scalar& root);

/// A constant without its type's suffix, as in an array of that type.
std::string element_text(DType type, uint64_t bits);
uint64_t parse_element(sym::Lexer& lexer, DType type);

DType parse_type(sym::Lexer& lexer);

/// "sum", "product", "min" or "max".
std::string_view reducer_name(Reducer reducer);

struct LoadSource {
  int source = 0;
  DType type = DType::f32;
};

/// `parse_source` reads what stands before a load's bracket.
Scalar parse_scalar(sym::Lexer& lexer, const sym::Scope& scope,
                    const std::function<LoadSource()>& parse_source);

}  // namespace anyshape::tensor
