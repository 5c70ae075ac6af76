#include "spirv/subgroups.h"

#include "spirv/arithmetic.h"

namespace anyshape::spirv {

using tensor::Reducer;

namespace {

// Maps the bits of floats to signed integers in the same order, and back: it is its own inverse.
Id flip_if_negative(Builder& builder, Id bits) {
  constexpr DType type = DType::i32;
  const Id sign = builder.pure(spv::OpShiftRightArithmetic, type, {bits, builder.word(31)});
  const Id flipped = builder.pure(spv::OpShiftRightLogical, type, {sign, builder.word(1)});
  return builder.pure(spv::OpBitwiseXor, type, {bits, flipped});
}

}  // namespace

// lavapipe's own count leaves out a last subgroup that is not full. Other drivers may run subgroups
// that are smaller than the size they state, so the quotient alone would not do either.
Id emit_subgroup_count(Builder& builder, int threads) {
  constexpr DType u32 = DType::u32;
  const Id size = builder.built_in(spv::BuiltInSubgroupSize, builder.type(u32));
  const Id stated = builder.built_in(spv::BuiltInNumSubgroups, builder.type(u32));
  const Id padded = builder.pure(spv::OpIAdd, u32, {size, builder.word(threads - 1)});
  return emit_combine(builder, Reducer::max, u32, stated,
                      builder.pure(spv::OpUDiv, u32, {padded, size}));
}

Id emit_subgroup_reduce(Builder& builder, Reducer reducer, DType type, Id value) {
  const bool is_min = reducer == Reducer::min;
  spv::Op op = is_min ? spv::OpGroupNonUniformUMin : spv::OpGroupNonUniformUMax;
  if (reducer == Reducer::sum) {
    op = is_float(type) ? spv::OpGroupNonUniformFAdd : spv::OpGroupNonUniformIAdd;
  } else if (reducer == Reducer::product) {
    op = is_float(type) ? spv::OpGroupNonUniformFMul : spv::OpGroupNonUniformIMul;
  } else if (is_signed_integer(type)) {
    op = is_min ? spv::OpGroupNonUniformSMin : spv::OpGroupNonUniformSMax;
  } else if (is_float(type)) {
    // A subgroup's FMin and FMax ignore NaN. To propagate it, reduce integer keys in which NaN is
    // the extreme.
    constexpr DType key_type = DType::i32;
    const Id is_nan = builder.pure(spv::OpIsNan, DType::boolean, {value});
    Id key = flip_if_negative(builder, builder.pure(spv::OpBitcast, key_type, {value}));
    key = builder.select(key_type, is_nan, builder.word(is_min ? 0x80000000 : 0x7FFFFFFF), key);
    key = emit_subgroup_reduce(builder, reducer, key_type, key);
    return builder.pure(spv::OpBitcast, type, {flip_if_negative(builder, key)});
  }
  builder.require(spv::CapabilityGroupNonUniform);
  builder.require(spv::CapabilityGroupNonUniformArithmetic);
  return builder.instruction(op, builder.type(type),
                             {builder.word(spv::ScopeSubgroup), spv::GroupOperationReduce, value});
}

Id emit_cluster_reduce(Builder& builder, Reducer reducer, DType type, Id value, int cluster) {
  builder.require(spv::CapabilityGroupNonUniform);
  builder.require(spv::CapabilityGroupNonUniformShuffle);
  for (int distance = 1; distance < cluster; distance *= 2) {
    const Id other =
        builder.instruction(spv::OpGroupNonUniformShuffleXor, builder.type(type),
                            {builder.word(spv::ScopeSubgroup), value, builder.word(distance)});
    value = emit_combine(builder, reducer, type, value, other);
  }
  return value;
}

}  // namespace anyshape::spirv
