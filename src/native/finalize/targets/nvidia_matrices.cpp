// A 16 × 16 product is two `mma.m16n8k16`, for the left and the right half of the columns. With
// bytes it is `m16n8k32`, whose registers hold the same bytes of an operand.
//
// The instructions are inline assembly because LLVM 19's intrinsics for them are not convergent, so
// that it could sink one into a branch that only some lanes take.

#include "native/finalize/targets/gpu.h"
#include "native/finalize/targets/matrix_unit.h"

namespace anyshape::native::finalizer {
namespace {

constexpr uint64_t block_line_bytes = 16;

class NvidiaMatrixUnit final : public MatrixUnit {
 public:
  NvidiaMatrixUnit(const Code& code, const target::Target& target)
      : MatrixUnit(target), code_(code) {}

  std::vector<Ir> multiply_add(DType type, const std::vector<Ir>& first,
                               const std::vector<Ir>& second,
                               const std::vector<Ir>& sums) const override {
    const std::string instruction =
        type == DType::i8    ? "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
        : type == DType::f16 ? "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                             : "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32";
    std::vector<Ir> result;
    for (const size_t half : {0, 1}) {
      std::vector<Ir> operands = first;
      operands.insert(operands.end(), &second[2 * half], &second[2 * half] + 2);
      operands.insert(operands.end(), &sums[4 * half], &sums[4 * half] + 4);
      const std::vector<Ir> own = code_.assembly(
          instruction + " {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
          type == DType::i8 ? "=r,=r,=r,=r,r,r,r,r,r,r,r,r,r,r" : "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f",
          std::vector(4, LLVMTypeOf(sums[0])), operands);
      result.insert(result.end(), own.begin(), own.end());
    }
    return result;
  }

  Ir round_to_bfloat16(const Code& code, Ir low, Ir high) const override {
    Ir pair = code.intrinsic("llvm.nvvm.ff2bf16x2.rn", {}, {high, low});
    return LLVMBuildBitCast(code.get(), pair, code.type(DType::u32), "");
  }

  // Each register is one 8 × 8 block, and eight lanes give the addresses of its lines. The pair in
  // a register is adjacent in a line, or with `.trans` comes from adjacent lines.
  std::vector<Ir> load(MatrixUse use, const StoredMatrix& matrix, Ir lane) const override {
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(matrix.start)) != workgroup_space ||
        matrix.alignment < block_line_bytes) {
      return {};
    }
    const std::vector<MatrixPlace> components = layout(use).component_steps;
    const auto lines = [&](int count) {
      return matrix.is_row_major ? MatrixPlace{count, 0} : MatrixPlace{0, count};
    };
    Ir address = emit_lane_address(
        code_, matrix, {lines(1), lines(2), lines(4), components[1], components[2]}, lane, 2);
    return code_.assembly(
        components[0] == lines(1)
            ? "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {$0, $1, $2, $3}, [$4];"
            : "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];",
        "=r,=r,=r,=r,r,~{memory}", std::vector(4, code_.type(DType::u32)), {address});
  }

 private:
  const Code& code_;
};

}  // namespace

std::unique_ptr<MatrixUnit> make_nvidia_matrix_unit(const Code& code,
                                                    const target::Target& target) {
  return std::make_unique<NvidiaMatrixUnit>(code, target);
}

}  // namespace anyshape::native::finalizer
