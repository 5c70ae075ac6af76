#include "tensor/verify.h"

#include <gtest/gtest.h>

#include "ir_text/parse_function.h"
#include "support/errors.h"
#include "tensor/text/text.h"

namespace anyshape::tensor {
namespace {

// `lines` follow %0, an f32[n, 4]. `damage` does what the parser would refuse.
std::string problem(const std::string& lines, const std::function<void(Function&)>& damage = {}) {
  Function function = parse_function("%0 = input \"x\" f32[n, 4]\n" + lines);
  if (damage) damage(function);
  const std::string message = testing::error_of(ErrorCode::internal, [&] { verify(function); });
  return message.substr(message.starts_with("internal error: ") ? 16 : 0);
}

const std::string copy = "%1 = compute f32[n, 4] %0[i0, i1]\n";

TEST(VerifyTensor, AcceptsExtentsThatOnlyACheckCanDecide) {
  EXPECT_EQ(problem("%1 = reshape f32[3, (4*n)/3] %0"), "no error");
}

TEST(VerifyTensor, OperandsComeFirst) {
  EXPECT_EQ(problem("%1 = contiguous f32[n, 4] %0", [](Function& f) { f[1].operands = {1}; }),
            "%1 (contiguous): %1 does not come before it");
}

TEST(VerifyTensor, OperandsAreWhatTheBodyLoads) {
  EXPECT_EQ(problem(copy, [](Function& f) { f[1].operands.clear(); }),
            "%1 (compute): its operands are not the values that it loads, each once");
}

TEST(VerifyTensor, TypesAgree) {
  EXPECT_EQ(problem("%1 = compute i64[n] %0[i0, 0]"),
            "%1 (compute): it needs a body of its own type");
  EXPECT_EQ(problem("%1 = reshape i32[4*n] %0"), "%1 (reshape): %0 has another type");
  EXPECT_EQ(problem(copy, [](Function& f) { f[1].body = apply(ScalarOp::bit_not, {f[1].body}); }),
            "%1 (compute): '~' is not defined on the type of its operands");
}

TEST(VerifyTensor, RanksAgree) {
  EXPECT_EQ(problem("%1 = compute f32[n] %0[i0]"),
            "%1 (compute): a load of %0 has the wrong type or rank");
  EXPECT_EQ(problem("%1 = view f32[n] %0[i0]"),
            "%1 (view): it needs an index for each axis of its operand");
  EXPECT_EQ(problem("%1 = contiguous f32[n, 4] strides[1] %0"),
            "%1 (contiguous): it needs a stride for each axis");
}

TEST(VerifyTensor, SymbolsAreKnown) {
  EXPECT_EQ(problem(copy, [](Function& f) { f[1].shape[0] = sym::symbol("m"); }),
            "%1 (compute): unknown symbol 'm'");
  EXPECT_EQ(problem(copy, [](Function& f) { f[1].shape.pop_back(); }),
            "%1 (compute): unknown symbol 'i1'");
  EXPECT_EQ(problem("symbol m\ncheck m >= 1 \"empty\""), "the check \"empty\": unknown symbol 'm'");
}

TEST(VerifyTensor, AnAxisSymbolIsNotStale) {
  EXPECT_EQ(problem(copy, [](Function& f) { f[1].shape[1] = 8; }),
            "%1 (compute): 'i1' was made for the extent 4, not 8");
}

TEST(VerifyTensor, AViewIsAffine) {
  EXPECT_EQ(problem("%1 = view f32[4*n] %0[i0/4, i0%4]"), "%1 (view): its map is not affine");
}

TEST(VerifyTensor, ExtentsAddUp) {
  EXPECT_EQ(problem("%1 = reshape f32[4*n + 1] %0"),
            "%1 (reshape): it changes the number of elements");
  EXPECT_EQ(problem("%1 = concat f32[n, 7] axis 1 %0, %0"),
            "%1 (concat): its operands do not add up to its extent");
  EXPECT_EQ(problem("%1 = concat f32[2*n, 5] axis 0 %0, %0"),
            "%1 (concat): an operand has another extent on axis 1");
}

TEST(VerifyTensor, AnAliasHasStrides) {
  EXPECT_EQ(problem("%1 = alias f32[4*n] %0"), "%1 (alias): it needs strides");
}

TEST(VerifyTensor, AFusedValueStaysInItsKernel) {
  const std::string fused =
      "%1 = compute f32[n] fused_into %2 %0[i0, 0]\n%2 = compute f32[n] %1[i0]\n";
  EXPECT_EQ(problem(fused + "%3 = compute f32[n] %1[i0]"),
            "%3 (compute): %1 exists only inside the kernel of %2");
  EXPECT_EQ(problem(fused + "output \"y\" = %1"), "output 'y': its value exists only in a kernel");
}

TEST(VerifyTensor, AGroupHasTheRolesOfItsKind) {
  EXPECT_EQ(problem("%1 = compute f32[n] group stencil sum[4] %0[i0, r0]"),
            "%1 (compute): its group needs a stage with the role reduction");
  EXPECT_EQ(problem("%1 = compute f32[n] group map sum[4] %0[i0, r0]"),
            "%1 (compute): a map has no reduction");
  EXPECT_EQ(problem("%1 = compute f32[n] fused_into %2 group map %0[i0, 0]\n"
                    "%2 = compute f32[n] %1[i0]"),
            "%1 (compute): only the compute that ends a group has its kind");
}

TEST(VerifyTensor, ARoleFitsItsStage) {
  EXPECT_EQ(problem("%1 = compute f32[n] group contraction role contraction sum[4] %0[i0, r0]"),
            "%1 (compute): its role needs a sum with a vector axis");
  EXPECT_EQ(problem("%1 = compute f32[n] group reduction role reduction %0[i0, 0]"),
            "%1 (compute): its role needs a reduction");
  EXPECT_EQ(problem("%1 = compute f32[n] fused_into %2 role panels %0[i0, 0]\n"
                    "%2 = compute f32[n] %1[i0]"),
            "%1 (compute): it has a role in a group that has no kind");
}

TEST(VerifyTensor, AnIndexCheckHasASite) {
  EXPECT_EQ(problem("%1 = compute i64[] checked(i64(%0[0, 0]), n, site 0)"),
            "%1 (compute): 'checked' names an unknown site");
}

}  // namespace
}  // namespace anyshape::tensor
