#include "kernel/text.h"
#include "ir_text/parse_kernel.h"

#include <gtest/gtest.h>

#include "base/repeated.h"
#include "kernel/verify.h"
#include "support/errors.h"

namespace anyshape::kernel {
namespace {

void expect_round_trip(std::string_view text) {
  const Kernel kernel = parse_kernel(text);
  verify(kernel);
  EXPECT_EQ("\n" + to_string(kernel), text);
}

TEST(KernelText, ReadsEveryKindOfStatement) {
  expect_round_trip(R"(
kernel sums(in: f32, ids: device i64, out: f32; h, w in [1, inf]) {
  for y in (h + 3)/4 task {
    let rows = min(h - 4*y, 4)
    allocate t: f32[6*w]
    for x in w {
      prefetch in[x + 64]
      for lane in 8 vector {
        t[lane] += in[lane + 8*x if lane + 8*x < w] if lane < rows and x >= 1
        t[lane] max= {$0 = in[x] + 1.0; $0 * $0}
      }
    }
    if rows >= 4 {
      for row in 4 unrolled {
        out[row + 4*y] = t[d0 where d0 = checked(ids[row], w, site 0)]
      }
    } else {
      out[y] *= t[0]
      out[y] min= 0.0
    }
  }
}
)");
}

TEST(KernelText, ReadsWhatKernelsWithThreadsHave) {
  expect_round_trip(R"(
kernel sums(in: device i32; w in [0, 255]) threads 64 {
  allocate row: workgroup i32[w]
  allocate own: i32[2]
  for t in 32 thread {
    let p in [0, 99] := in[t]
    row[subgroup] = in[p + subgroups] if elected >= 1
  }
  barrier
  reduce sum own[2]
  subgroup_reduce max own[1]
}
)");
}

TEST(KernelText, NeedsNoNameArgumentsOrStatements) { expect_round_trip("\nkernel () {\n}\n"); }

TEST(KernelText, KeepsVariablesThatHaveOneValue) {
  expect_round_trip(R"(
kernel once(out: i64) {
  let a = -2
  for i in 1 {
    out[i] = index(a)
  }
}
)");
}

TEST(KernelText, KeywordsMayNameBuffers) {
  expect_round_trip("\nkernel k(for: f32, min: f32) {\n  for[0] min= min(min[0], 1.0)\n}\n");
}

TEST(KernelText, SeveralStatementsMayAllocateOneBuffer) {
  const Kernel kernel =
      parse_kernel("kernel k(; n) { if n >= 1 { allocate t: u8[n] } else { allocate t: u8[1] } }");
  verify(kernel);
  EXPECT_EQ(kernel.buffers.size(), 1U);
}

TEST(KernelText, TellsApartBuffersOfOneName) {
  const Kernel kernel{.name = "a copy",
                      .buffers = {{"%0"}, {"%0"}},
                      .body = {store(1, 0, tensor::load(0, DType::f32, {0}))}};
  EXPECT_EQ(to_string(kernel), "kernel a_copy(_0: f32, _0.1: f32) {\n  _0.1[0] = _0[0]\n}\n");
}

TEST(KernelText, SaysWhatIsWrongAndWhere) {
  const auto error = [](std::string_view text) {
    return testing::error_of(ErrorCode::invalid_model, [&] { parse_kernel(text); });
  };
  EXPECT_EQ(error("kernel k(a: f32) {\n  for i in 4 {\n  }\n  a[i] = 0.0\n}"),
            "line 4: unknown symbol 'i'");
  EXPECT_EQ(error("kernel k(a: f32) { a[0] = b[0] }"), "line 1: expected a buffer, but found 'b'");
  EXPECT_EQ(error("kernel k(a: f32) {\n"), "line 2: expected a statement, but the text ends");
  EXPECT_EQ(error("kernel k() {" + repeated("if 1 >= 0 {", 100'000)),
            "line 1: the blocks are nested too deeply");
  EXPECT_EQ(error("kernel k() threads 4294967297 {}"),
            "line 1: 4294967297 does not fit in 32 bits");
}

}  // namespace
}  // namespace anyshape::kernel
