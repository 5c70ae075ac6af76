#include "native/finalize/subgroup_types.h"

#include "base/error.h"

namespace anyshape::native::finalizer {
namespace {

bool is_scalar(const Type& type) { return type.kind == Type::Kind::scalar; }

// Each of these four holds for a scalar or a vector.
bool is_plain(const Type& type) {
  return is_scalar(type) || (type.kind == Type::Kind::sequence && is_scalar(*type.element));
}
bool has_bools(const Type& type) { return is_plain(type) && type.scalar == DType::boolean; }
bool has_floats(const Type& type) {
  return is_plain(type) && (is_float(type.scalar) || type.scalar == DType::f16);
}
bool has_integers(const Type& type) {
  return is_plain(type) && !has_bools(type) && !has_floats(type);
}

bool is_bool(const Type& type) { return is_scalar(type) && has_bools(type); }
bool is_number(const Type& type) { return is_scalar(type) && has_integers(type); }
bool is_ballot(const Type& type) {
  return is_plain(type) && type.scalar == DType::u32 && type.part_count == 4;
}

bool is_well_typed(const Operation& operation) {
  const std::vector<Value>& operands = operation.operands;
  const Type& result = *operation.type;
  if (operation.op == spv::OpGroupNonUniformElect) return is_bool(result);
  // After the scope and the value, there is at most a lane, a distance or a cluster's size.
  if (operands.size() > 2 && !is_number(*operands[2].type)) return false;
  const Type& value = *operands[1].type;
  const bool keeps_type = is_plain(value) && is_plain(result) && value.scalar == result.scalar &&
                          value.part_count == result.part_count;
  switch (operation.op) {
    case spv::OpGroupNonUniformAll:
    case spv::OpGroupNonUniformAny:
      return is_bool(result) && is_bool(value);
    case spv::OpGroupNonUniformAllEqual:
      return is_bool(result) && is_plain(value);
    case spv::OpGroupNonUniformBallot:
      return is_ballot(result) && is_bool(value);
    case spv::OpGroupNonUniformInverseBallot:
    case spv::OpGroupNonUniformBallotBitExtract:
      return is_bool(result) && is_ballot(value);
    case spv::OpGroupNonUniformBallotBitCount:
    case spv::OpGroupNonUniformBallotFindLSB:
    case spv::OpGroupNonUniformBallotFindMSB:
      return is_number(result) && is_ballot(value);
    case spv::OpGroupNonUniformFAdd:
    case spv::OpGroupNonUniformFMul:
    case spv::OpGroupNonUniformFMin:
    case spv::OpGroupNonUniformFMax:
      return keeps_type && has_floats(value);
    case spv::OpGroupNonUniformIAdd:
    case spv::OpGroupNonUniformIMul:
    case spv::OpGroupNonUniformSMin:
    case spv::OpGroupNonUniformUMin:
    case spv::OpGroupNonUniformSMax:
    case spv::OpGroupNonUniformUMax:
    case spv::OpGroupNonUniformBitwiseAnd:
    case spv::OpGroupNonUniformBitwiseOr:
    case spv::OpGroupNonUniformBitwiseXor:
      return keeps_type && has_integers(value);
    case spv::OpGroupNonUniformLogicalAnd:
    case spv::OpGroupNonUniformLogicalOr:
    case spv::OpGroupNonUniformLogicalXor:
      return keeps_type && has_bools(value);
    default:  // The broadcasts and shuffles.
      return keeps_type;
  }
}

}  // namespace

void check_subgroup_types(const Operation& operation) {
  if (!is_well_typed(operation)) {
    fail(ErrorCode::invalid_model, "the SPIR-V has a subgroup instruction on the wrong types");
  }
}

}  // namespace anyshape::native::finalizer
