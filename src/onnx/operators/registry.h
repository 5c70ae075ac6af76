#pragma once

#include <string_view>
#include <vector>

namespace anyshape::onnx {

class Node;

/// Reads the node's inputs and attributes, and produces its outputs.
using OperatorFunction = void (*)(Node&);

struct Operator {
  std::string_view name;  ///< With any domain but ONNX's own in front: "com.microsoft.Gelu".
  OperatorFunction function;
};

using Operators = std::vector<Operator>;

/// Families with one title share a row of the table in docs/operators.md.
struct Family {
  std::string_view title;
  Operators operators;
};
std::vector<Family> operator_families();

/// Null for an operator that is not supported. ONNX's own domain is the empty one.
OperatorFunction find_operator(std::string_view domain, std::string_view type);

}  // namespace anyshape::onnx
