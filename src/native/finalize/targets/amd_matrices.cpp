// `v_mfma_f32_16x16x16f16` on CDNA's 64 lanes, and `v_wmma_f32_16x16x16_f16` on RDNA 3's 32.
//
// In both, lane l holds part of row l % 16 of the first operand, and of column l % 16 of the second
// and of the sums. They differ in the other coordinate of its component c:
//
//            operands' depth    sums' row
//   MFMA     4 (l / 16) + c     4 (l / 16) + c
//   WMMA     c                  2 c + l / 16

#include <utility>

#include "native/finalize/targets/matrix_unit.h"

namespace anyshape::native::finalizer {
namespace {

FragmentLayout transposed(FragmentLayout layout) {
  for (auto* steps : {&layout.lane_steps, &layout.component_steps}) {
    for (MatrixPlace& step : *steps) std::swap(step.row, step.column);
  }
  return layout;
}

class AmdMatrixUnit final : public MatrixUnit {
 public:
  AmdMatrixUnit(const Code& code, int lanes) : code_(code), is_mfma_(lanes == 64) {}

  FragmentLayout layout(MatrixUse use) const override {
    if (use == MatrixUse::first_operand) return transposed(layout(MatrixUse::second_operand));
    if (is_mfma_) return {{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {4, 0}, {8, 0}}, {{1, 0}, {2, 0}}};
    if (use == MatrixUse::sums) {
      return {{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {1, 0}}, {{2, 0}, {4, 0}, {8, 0}}};
    }
    return {{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {0, 0}}, {{1, 0}, {2, 0}, {4, 0}, {8, 0}}};
  }

  std::vector<Ir> multiply_add(const std::vector<Ir>& first, const std::vector<Ir>& second,
                               const std::vector<Ir>& sums) const override {
    LLVMTypeRef halves = LLVMVectorType(LLVMHalfTypeInContext(code_.context()), 2 * first.size());
    Ir a = LLVMBuildBitCast(code_.get(), code_.vector_of(first), halves, "");
    Ir b = LLVMBuildBitCast(code_.get(), code_.vector_of(second), halves, "");
    Ir c = code_.vector_of(sums);
    // MFMA's last operands would broadcast blocks and permute lanes.
    Ir none = code_.int32(0);
    return code_.elements_of(is_mfma_ ? code_.intrinsic("llvm.amdgcn.mfma.f32.16x16x16f16", {},
                                                        {a, b, c, none, none, none})
                                      : code_.intrinsic("llvm.amdgcn.wmma.f32.16x16x16.f16",
                                                        {LLVMTypeOf(c), halves}, {a, b, c}));
  }

 private:
  const Code& code_;
  bool is_mfma_;
};

}  // namespace

std::unique_ptr<MatrixUnit> make_amd_matrix_unit(const Code& code, int lanes) {
  return std::make_unique<AmdMatrixUnit>(code, lanes);
}

}  // namespace anyshape::native::finalizer
