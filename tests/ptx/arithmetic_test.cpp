// The corners of single instructions, where PTX differs from C or from an x86 CPU.

#include "ptx/run.h"
#include "ptx/type.h"

namespace anyshape::ptx {
namespace {

void expect_results(std::initializer_list<std::pair<const char*, uint32_t>> cases) {
  for (const auto& [body, wanted] : cases) EXPECT_EQ(run(body)[0], wanted) << body;
}

TEST(Arithmetic, IntegersWrapAndNeverTrap) {
  expect_results({
      {"mul.hi.s32 %r0, -2, 0x40000000;", 0xffffffff},
      {"mul.hi.u32 %r0, -2, 0x40000000;", 0x3fffffff},
      {"mad.wide.s16 %r0, -3, 0x7fff, 1;", -98300},
      {"mul.hi.u64 %d0, -1, 6; cvt.u32.u64 %r0, %d0;", 5},
      {"div.s32 %r0, -7, 2;", -3},
      {"rem.s32 %r0, -7, 2;", -1},
      {"div.s32 %r0, 0x80000000, -1;", 0x80000000},
      {"div.u32 %r0, 7, 0;", 0xffffffff},
      {"min.u32 %r0, -1, 3;", 3},
      {"min.s32 %r0, -1, 3;", -1},
      {"add.s16 %h0, 0x7fff, 1; abs.s16 %h0, %h0; cvt.s32.s16 %r0, %h0;", -32768},
      {"dp4a.u32.s32 %r0, 0xff020304, 0xff010101, 1000;", 754},
  });
}

TEST(Arithmetic, ShiftsClampAndFieldsStopAtTheTopBit) {
  expect_results({
      {"shl.b32 %r0, 1, 32;", 0},
      {"shr.s32 %r0, -8, 100;", -1},
      {"shr.u16 %h0, -1, 8; cvt.u32.u16 %r0, %h0;", 0xff},
      {"shf.l.wrap.b32 %r0, 0xab000000, 0x12, 40;", 0x12ab},
      {"shf.r.clamp.b32 %r0, 1, 2, 40;", 2},
      {"bfe.s32 %r0, 0xf0, 4, 4;", -1},
      {"bfe.u32 %r0, 0xf0000000, 28, 9;", 15},
      {"bfe.s32 %r0, 0x80000000, 40, 3;", -1},
      {"bfi.b32 %r0, 0xabc, 0x11111111, 24, 12;", 0xbc111111},
      {"bmsk.clamp.b32 %r0, 28, 40;", 0xf0000000},
      {"prmt.b32 %r0, 0x33221100, 0x77665584, 0xc471;", 0xff847711},
      {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a;", 0x6a},
      {"bfind.s32 %r0, -5;", 2},
      {"bfind.u32 %r0, 0;", -1},
      {"clz.b64 %r0, 1;", 63},
      {"brev.b32 %r0, 6;", 0x60000000},
      {"mov.b64 %d0, {1, 0x20003}; mov.b64 {_, _, %h0, %h1}, %d0; mov.b32 %r0, {%h1, %h0};",
       0x30002},
  });
}

TEST(Arithmetic, FloatsRoundAsTheySayAndGiveTheCanonicalNaN) {
  expect_results({
      {"add.rn.f32 %r0, 0f3F800000, 0f00000001;", 0x3f800000},
      {"add.rp.f32 %r0, 0f3F800000, 0f00000001;", 0x3f800001},
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000},
      {"mul.f32 %r0, 0f80000002, 0.5;", 0x80000001},
      {"mul.ftz.f32 %r0, 0f80800000, 0.5;", 0x80000000},
      {"add.sat.f32 %r0, 0.75, 0.75;", 0x3f800000},
      {"div.rn.f32 %r0, 0.0, 0.0;", 0x7fffffff},
      {"max.f32 %r0, 0f7FC00000, 1.0;", 0x3f800000},
      {"max.NaN.f32 %r0, 1.0, 0f7FC00000;", 0x7fffffff},
      {"min.f32 %r0, 0.0, -0.0;", 0x80000000},
      {"copysign.f32 %r0, -1.0, 2.0;", 0xc0000000},
      {"fma.rn.f16x2 %r0, 0x40003c00, 0x42007bff, 0x3c005000;", 0x47007c00},
      {"setp.ne.f32 %p1, 0f7FC00000, 1.0; selp.u32 %r0, 1, 2, %p1;", 2},
      {"setp.neu.f32 %p1, 0f7FC00000, 1.0; selp.u32 %r0, 1, 2, %p1;", 1},
      {"mov.pred %p1, 0; setp.lt.and.s32 %p1|%p2, 2, 1, !%p1; selp.u32 %r0, 1, 2, %p2;", 1},
  });
}

TEST(Arithmetic, ConversionsRoundOnceAndSaturate) {
  expect_results({
      {"cvt.rni.s32.f32 %r0, 2.5;", 2},
      {"cvt.rmi.s32.f32 %r0, -2.5;", -3},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7fffffff},
      {"cvt.rzi.u32.f32 %r0, -1.0;", 0},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
      {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000;", 0x80000000},
      {"cvt.sat.s8.s32 %r0, -300;", -128},
      {"cvt.s8.s32 %r0, 0x180;", -128},
      {"cvt.u16.s8 %r0, 0x80;", 0xff80},
      {"cvt.rn.f32.u64 %r0, 0x8000008000000001;", 0x5f000001},
      {"cvt.rz.f32.s32 %r0, 0x7fffffff;", 0x4effffff},
      {"cvt.rn.f16x2.f32 %r0, 65520.0, 0f33000001;", 0x7c000001},
      {"cvt.rz.f16x2.f32 %r0, 70000.0, -0.0;", 0x7bff8000},
      {"cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000;", 0x3f803f82},
      {"cvt.f32.f16 %r0, 0x8001;", 0xb3800000},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3f802000},
  });
}

TEST(Arithmetic, EveryFloat16SurvivesARoundTrip) {
  for (uint64_t bits = 0; bits < 0x10000; ++bits) {
    const bool is_nan = (bits & 0x7fff) > 0x7c00;
    ASSERT_EQ(float_bits(f16, value_of(f16, bits)), is_nan ? 0x7fff : bits);
  }
}

}  // namespace
}  // namespace anyshape::ptx
