// `v_mfma_f32_16x16x16f16` on CDNA's 64 lanes, and `v_wmma_f32_16x16x16_f16` on RDNA 3's 32.

#include "native/finalize/targets/matrix_unit.h"

namespace anyshape::native::finalizer {
namespace {

class AmdMatrixUnit final : public MatrixUnit {
 public:
  AmdMatrixUnit(const Code& code, const target::Target& target)
      : MatrixUnit(target), code_(code), is_mfma_(target.machine.subgroup_size == 64) {}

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

std::unique_ptr<MatrixUnit> make_amd_matrix_unit(const Code& code, const target::Target& target) {
  return std::make_unique<AmdMatrixUnit>(code, target);
}

}  // namespace anyshape::native::finalizer
