#include "compiler/known_answer.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/pipeline.h"
#include "module/spirv_image.h"
#include "runtime/devices/spirv_reader.h"
#include "runtime/load/known_answer.h"

namespace anyshape::compiler {
namespace {

using tensor::Value;

// More than one tile each way and more K tiles than a pipeline has stages, with a tail in each.
constexpr int64_t side = 200;

bool uses_matrices(const module::Program& portable) {
  return std::ranges::any_of(portable.kernels, [&](const module::KernelEntry& kernel) {
    return runtime::has_matrices(module::read_shader(portable.image, kernel.symbol));
  });
}

// The first product is of operands of the type `first`, and the last has transposed ones of `last`.
tensor::Function products(DType first, DType last) {
  tensor::Function function;
  const tensor::Shape shape{side, side};
  const Value a = function.add(tensor::input_op("a", DType::f32, shape));
  const Value b = function.add(tensor::input_op("b", DType::f32, shape));
  const sym::Expr i = tensor::output_axis(0, side);
  const sym::Expr j = tensor::output_axis(1, side);
  const sym::Expr k = tensor::reduction_axis(0, side);
  const auto at = [&](Value value, const sym::Expr& row, const sym::Expr& column,
                      DType narrow = DType::f16) {
    for (const DType type : {narrow, narrow == DType::i8 ? DType::i32 : DType::f32}) {
      value = function.add(
          tensor::compute_op(shape, tensor::cast(type, tensor::copy_op(function, value).body)));
    }
    return tensor::load(function, value, {row, column});
  };
  const auto add_sum = [&](const tensor::Scalar& term) {
    tensor::Op sum = tensor::reduce_op(shape, tensor::Reducer::sum, {side}, term);
    sum.origins = {"the known-answer test"};
    return function.add(std::move(sum));
  };
  const Value p = add_sum(at(a, i, k, first) * at(b, k, j, first));
  function.outputs.push_back({"plain", add_sum(at(p, i, k) * at(a, k, j))});
  function.outputs.push_back({"transposed", add_sum(at(p, k, i, last) * at(b, j, k, last))});
  return function;
}

module::Module compile_test(const target::Target& target) {
  tensor::Function function =
      products(target.has(target::int8_matrix_feature) ? DType::i8 : DType::f16,
               target.has(target::bfloat16_matrix_feature) ? DType::bf16 : DType::f16);
  module::Module test;
  const auto declared = [](const std::string& name) {
    return module::DeclaredTensor{name, DType::f32, {{side}, {side}}};
  };
  for (const Value input : function.inputs()) {
    test.signature.inputs.push_back(declared(function[input].name));
  }
  for (const tensor::Output& output : function.outputs) {
    test.signature.outputs.push_back(declared(output.name));
  }
  module::Program portable = compile_program(std::move(function), target, {});
  if (!uses_matrices(portable)) {
    internal_error("the known-answer test for {} has no matrix instructions", target.name);
  }
  test.programs.push_back({std::move(portable)});
  return test;
}

}  // namespace

void add_known_answer_test(module::Program& portable) {
  if (!portable.target.matrices || !uses_matrices(portable)) return;
  runtime::attach_known_answer_test(portable, compile_test(portable.target));
}

}  // namespace anyshape::compiler
