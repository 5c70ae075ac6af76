// `v_mfma_f32_16x16x16f16` on CDNA's 64 lanes, and `v_wmma_f32_16x16x16_f16` on RDNA 3's 32, and
// their twins for bfloat16, which LLVM gives vectors of integers.

#include "native/finalize/targets/matrix_unit.h"

namespace anyshape::native::finalizer {
namespace {

class AmdMatrixUnit final : public MatrixUnit {
 public:
  AmdMatrixUnit(const Code& code, const target::Target& target)
      : MatrixUnit(target), code_(code), is_mfma_(target.machine.subgroup_size == 64) {}

  std::vector<Ir> multiply_add(DType half, const std::vector<Ir>& first,
                               const std::vector<Ir>& second,
                               const std::vector<Ir>& sums) const override {
    const bool is_float16 = half == DType::f16;
    LLVMTypeRef halves =
        LLVMVectorType(is_float16 ? LLVMHalfTypeInContext(code_.context()) : code_.type(DType::u16),
                       2 * first.size());
    Ir a = LLVMBuildBitCast(code_.get(), code_.vector_of(first), halves, "");
    Ir b = LLVMBuildBitCast(code_.get(), code_.vector_of(second), halves, "");
    Ir c = code_.vector_of(sums);
    // MFMA's last operands would broadcast blocks and permute lanes.
    Ir none = code_.int32(0);
    const char* mfma =
        is_float16 ? "llvm.amdgcn.mfma.f32.16x16x16f16" : "llvm.amdgcn.mfma.f32.16x16x16bf16.1k";
    const char* wmma =
        is_float16 ? "llvm.amdgcn.wmma.f32.16x16x16.f16" : "llvm.amdgcn.wmma.f32.16x16x16.bf16";
    return code_.elements_of(is_mfma_ ? code_.intrinsic(mfma, {}, {a, b, c, none, none, none})
                                      : code_.intrinsic(wmma, {LLVMTypeOf(c), halves}, {a, b, c}));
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
