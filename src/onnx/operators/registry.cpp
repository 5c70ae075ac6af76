#include "onnx/operators/registry.h"

#include <unordered_map>

namespace anyshape::onnx {

OperatorFunction find_operator(std::string_view name) {
  static const auto table = [] {
    std::unordered_map<std::string_view, OperatorFunction> all;
    for (const auto family :
         {activation_operators, arithmetic_operators, control_operators, convolution_operators,
          gather_operators, generator_operators, matmul_operators, normalization_operators,
          pad_operators, pool_operators, quantize_operators, reduce_operators, resize_operators,
          shape_operators, slice_operators}) {
      for (const Operator& entry : family()) all.emplace(entry.name, entry.function);
    }
    return all;
  }();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace anyshape::onnx
