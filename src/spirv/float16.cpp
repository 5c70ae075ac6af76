#include "spirv/float16.h"

#include <spirv/unified1/GLSL.std.450.h>

namespace anyshape::spirv {

Id emit_float16_cast(Builder& builder, tensor::ScalarOp op, DType to, Id value) {
  if (op == tensor::ScalarOp::bitcast) return value;
  const Id pair_type = builder.type(DType::f32, 2);
  if (to == DType::f16) {
    const Id pair = builder.pure(spv::OpCompositeConstruct, pair_type,
                                 {value, builder.constant(DType::f32, 0)});
    return builder.extended(GLSLstd450PackHalf2x16, DType::u32, {pair});
  }
  const Id pair =
      builder.pure(spv::OpExtInst, pair_type, {builder.glsl(), GLSLstd450UnpackHalf2x16, value});
  return builder.pure(spv::OpCompositeExtract, DType::f32, {pair, 0});
}

}  // namespace anyshape::spirv
