#include "onnx/operators/registry.h"

#include <string>
#include <unordered_map>

namespace anyshape::onnx {

// Each family's file ends with its table. A new operator is a function and a line there.
Operators activation_operators();
Operators microsoft_attention_operators();
Operators determinant_operators();
Operators roi_operators();
Operators attention_operators();
Operators microsoft_normalization_operators();
Operators overlap_operators();
Operators grid_operators();
Operators signal_operators();
Operators loss_operators();
Operators random_operators();
Operators arithmetic_operators();
Operators block_weight_operators();
Operators cast_operators();
Operators control_operators();
Operators convolution_operators();
Operators gather_operators();
Operators generator_operators();
Operators integer_product_operators();
Operators matmul_operators();
Operators normalization_operators();
Operators ordered_operators();
Operators pad_operators();
Operators pool_operators();
Operators qlinear_operators();
Operators quantize_operators();
Operators recurrent_operators();
Operators reduce_operators();
Operators resize_operators();
Operators sequence_operators();
Operators scatter_operators();
Operators selection_operators();
Operators shape_operators();
Operators slice_operators();
Operators suppression_operators();
Operators pack_operators();
Operators remainder_operators();
Operators state_operators();
Operators expert_operators();
Operators experimental_operators();
Operators microsoft_variant_operators();
Operators linear_model_operators();
Operators feature_operators();
Operators tree_operators();
Operators category_operators();
Operators string_operators();
Operators ngram_operators();
Operators gate_operators();
Operators grouped_attention_operators();
Operators svm_operators();

std::vector<Family> operator_families() {
  return {
      {"arithmetic, logic", arithmetic_operators()},
      {"functions, activations", activation_operators()},
      {"products", matmul_operators()},
      {"convolutions", convolution_operators()},
      {"pools", pool_operators()},
      {"reductions", reduce_operators()},
      {"normalisation", normalization_operators()},
      {"attention", attention_operators()},
      {"normalisation", microsoft_normalization_operators()},
      {"convolutions", overlap_operators()},
      {"resampling", grid_operators()},
      {"attention", microsoft_attention_operators()},
      {"products", determinant_operators()},
      {"pools", roi_operators()},
      {"signals", signal_operators()},
      {"losses", loss_operators()},
      {"random numbers", random_operators()},
      {"shapes", shape_operators()},
      {"cutting, joining", slice_operators()},
      {"cutting, joining", pad_operators()},
      {"gathers", gather_operators()},
      {"scatters", scatter_operators()},
      {"prefixes, sorts", ordered_operators()},
      {"selection", selection_operators()},
      {"selection", suppression_operators()},
      {"recurrence", recurrent_operators()},
      {"resampling", resize_operators()},
      {"generators", generator_operators()},
      {"conversion", cast_operators()},
      {"quantisation", quantize_operators()},
      {"quantisation", integer_product_operators()},
      {"quantisation", qlinear_operators()},
      {"quantisation", block_weight_operators()},
      {"control, sequences", control_operators()},
      {"control, sequences", sequence_operators()},
      {"conversion", pack_operators()},
      {"arithmetic, logic", remainder_operators()},
      {"recurrence", state_operators()},
      {"products", expert_operators()},
      {"once experimental", experimental_operators()},
      {"products", microsoft_variant_operators()},
      {"products", linear_model_operators()},
      {"conversion", feature_operators()},
      {"selection", tree_operators()},
      {"conversion", category_operators()},
      {"strings", string_operators()},
      {"strings", ngram_operators()},
      {"normalisation", gate_operators()},
      {"attention", grouped_attention_operators()},
      {"products", svm_operators()},
  };
}

OperatorFunction find_operator(std::string_view domain, std::string_view type) {
  static const auto table = [] {
    std::unordered_map<std::string_view, OperatorFunction> all;
    for (const Family& family : operator_families()) {
      for (const Operator& entry : family.operators) all.emplace(entry.name, entry.function);
    }
    return all;
  }();
  if (type.find('.') != std::string_view::npos) return nullptr;
  const std::string prefix = domain.empty() ? "" : std::string(domain) + ".";
  const auto found = table.find(prefix + std::string(type));
  return found == table.end() ? nullptr : found->second;
}

}  // namespace anyshape::onnx
