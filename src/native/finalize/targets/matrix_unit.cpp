#include "native/finalize/targets/matrix_unit.h"

#include <map>

#include "native/finalize/formulas.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {
namespace {

// One coordinate of a lane's place. Bits that move by the same distance move together.
Ir emit_coordinate(const Code& code, const std::vector<MatrixPlace>& steps, int MatrixPlace::* axis,
                   Ir lane) {
  constexpr int headroom = 8;
  std::map<int, int> masks;
  for (size_t bit = 0; bit < steps.size(); ++bit) {
    masks[steps[bit].*axis << headroom >> bit] |= 1 << bit;
  }
  Ir sum = code.int32(0);
  for (const auto& [factor, mask] : masks) {
    Ir bits =
        code.binary(LLVMMul, code.binary(LLVMAnd, lane, code.int32(mask)), code.int32(factor));
    sum = code.binary(LLVMAdd, sum, code.binary(LLVMLShr, bits, code.int32(headroom)));
  }
  return sum;
}

}  // namespace

Ir MatrixUnit::round_to_bfloat16(const Code& code, Ir low, Ir high) const {
  Formulas formulas(code);
  const auto rounded = [&](Ir value) {
    return formulas.emit(tensor::cast(DType::bf16, formulas.input(value, DType::f32)));
  };
  return pack_pairs(code, {rounded(low), rounded(high)})[0];
}

std::unique_ptr<MatrixUnit> make_matrix_unit(const Code& code, const target::Target& target) {
  if (!target.matrices) return nullptr;
  return target.architecture == target::Architecture::nvptx ? make_nvidia_matrix_unit(code, target)
                                                            : make_amd_matrix_unit(code, target);
}

Ir emit_lane_address(const Code& code, const StoredMatrix& matrix,
                     const std::vector<MatrixPlace>& steps, Ir lane, int element_bytes) {
  const auto bytes = [&](bool is_row, Ir each) {
    Ir count =
        emit_coordinate(code, steps, is_row ? &MatrixPlace::row : &MatrixPlace::column, lane);
    return code.binary(LLVMMul, code.resize(count, Code::width_of(LLVMTypeOf(each))), each);
  };
  Ir own = code.binary(LLVMAdd, bytes(matrix.is_row_major, matrix.line_bytes),
                       bytes(!matrix.is_row_major, Code::like(matrix.line_bytes, element_bytes)));
  return code.offset(matrix.start, own, 1);
}

}  // namespace anyshape::native::finalizer
