// `v_mfma_f32_16x16x16f16` on CDNA's 64 lanes, and `v_wmma_f32_16x16x16_f16` on RDNA 3's 32, and
// their twins for bfloat16, which LLVM gives vectors of integers, and for bytes.

#include "native/finalize/targets/matrix_unit.h"

namespace anyshape::native::finalizer {
namespace {

class AmdMatrixUnit final : public MatrixUnit {
 public:
  AmdMatrixUnit(const Code& code, const target::Target& target)
      : MatrixUnit(target),
        code_(code),
        is_mfma_(target.machine.subgroup_size == 64),
        is_cdna3_(target.generation >> 4 == 0x94) {}

  std::vector<Ir> multiply_add(DType type, const std::vector<Ir>& first,
                               const std::vector<Ir>& second,
                               const std::vector<Ir>& sums) const override {
    if (type == DType::i8)
      return code_.elements_of(multiply_bytes(first, second, code_.vector_of(sums)));
    const bool is_float16 = type == DType::f16;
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
  // Only CDNA 3 takes 32 bytes of K at once. Elsewhere a lane's first and second half each make a
  // product: that is another order of K, but the same for both operands.
  Ir multiply_bytes(const std::vector<Ir>& first, const std::vector<Ir>& second, Ir sums) const {
    Ir none = code_.int32(0);
    if (is_cdna3_) {
      const auto whole = [&](const std::vector<Ir>& words) {
        return LLVMBuildBitCast(code_.get(), code_.vector_of(words), code_.type(DType::u64), "");
      };
      return code_.intrinsic("llvm.amdgcn.mfma.i32.16x16x32.i8", {},
                             {whole(first), whole(second), sums, none, none, none});
    }
    Ir is_signed = code_.constant(code_.type(DType::boolean), 1);
    Ir saturates = code_.constant(code_.type(DType::boolean), 0);
    const int64_t length = std::ssize(first) / 2;
    for (const int64_t start : {int64_t{0}, length}) {
      Ir a = code_.vector_of({first.begin() + start, first.begin() + start + length});
      Ir b = code_.vector_of({second.begin() + start, second.begin() + start + length});
      sums = is_mfma_ ? code_.intrinsic("llvm.amdgcn.mfma.i32.16x16x16i8", {},
                                        {a, b, sums, none, none, none})
                      : code_.intrinsic("llvm.amdgcn.wmma.i32.16x16x16.iu8",
                                        {LLVMTypeOf(sums), LLVMTypeOf(a)},
                                        {is_signed, a, is_signed, b, sums, saturates});
    }
    return sums;
  }

  const Code& code_;
  bool is_mfma_;
  bool is_cdna3_;
};

}  // namespace

std::unique_ptr<MatrixUnit> make_amd_matrix_unit(const Code& code, const target::Target& target) {
  return std::make_unique<AmdMatrixUnit>(code, target);
}

}  // namespace anyshape::native::finalizer
