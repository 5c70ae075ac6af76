#pragma once

#include <string_view>
#include <vector>

namespace anyshape::onnx {

class Node;

/// Reads the node's inputs and attributes, and produces its outputs.
using OperatorFunction = void (*)(Node&);

struct Operator {
  std::string_view name;
  OperatorFunction function;
};

/// Null for an operator that is not supported.
OperatorFunction find_operator(std::string_view name);

// Each family's file ends with its table. A new operator is a function and a line there.
using Operators = std::vector<Operator>;
Operators activation_operators();
Operators arithmetic_operators();
Operators control_operators();
Operators convolution_operators();
Operators gather_operators();
Operators generator_operators();
Operators matmul_operators();
Operators normalization_operators();
Operators pad_operators();
Operators pool_operators();
Operators quantize_operators();
Operators reduce_operators();
Operators resize_operators();
Operators shape_operators();
Operators slice_operators();

}  // namespace anyshape::onnx
