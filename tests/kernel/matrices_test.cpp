#include <fmt/format.h>
#include <gmock/gmock.h>

#include "interpreted.h"
#include "ir_text/parse_kernel.h"
#include "kernel/text.h"

namespace anyshape::kernel {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

// Each word of `a` holds the halves 1 and 2, so that its rows are 1, 2, 1, 2, ….
std::string text_with(std::string_view wait, std::string_view product) {
  return fmt::format(R"(kernel k(in: device f32, out: device f32) threads 8 {{
  allocate a: workgroup u32[32] matrices 8, 8 strides 8, 1
  allocate tile: workgroup f32[64] matrices 8, 8 strides 8, 1
  allocate sums: f32[1] matrices 8, 8
  for t in 8 thread {{
    for i in 4 {{
      a[i + 4*t] = 1073757184_u32
    }}
  }}
  {}
  for t in 8 thread {{
    matrix sums[0] = 0.5
    {}
    matrix tile[0] = sums[0]
  }}
  barrier
  for t in 8 thread {{
    out[t] = tile[8*t + 1]
  }}
}}
)",
                     wait, product);
}

constexpr std::string_view product = "matrix sums[0] += a[0] * a[0]";

std::string fault_of(const std::string& text, int lanes = 8) {
  Interpreted run(parse_kernel(text));
  run.dispatch.lanes = lanes;
  return run.run();
}

TEST(MatrixStatements, MultiplyPackedHalvesAndSurviveTheirTextForm) {
  const Kernel kernel = parse_kernel(text_with("barrier", product));
  Interpreted run(parse_kernel(to_string(kernel)));
  run.dispatch.lanes = 8;
  EXPECT_EQ(run.run(), "no error");
  EXPECT_THAT(run.first(8), Each(24.5));
}

TEST(MatrixStatements, NeedABarrierAndAWholeSubgroupThatAgrees) {
  EXPECT_THAT(fault_of(text_with("let idle = 0", product)), HasSubstr("with no barrier between"));
  EXPECT_THAT(fault_of(text_with("barrier", product), 16),
              HasSubstr("only 8 threads of subgroup 0 reach a matrix"));
  EXPECT_THAT(fault_of(text_with("barrier", "matrix sums[0] += a[4*t] * a[0]")),
              HasSubstr("name different matrices"));
}

std::string copying(std::string_view before_reading, int first = 0) {
  return fmt::format(R"(kernel k(in: device f32, out: device f32) threads 8 {{
  allocate a: workgroup u32[32]
  for t in 8 thread {{
    copy a[4*t] = in[4*t + {} if t < 7]
  }}
  {}
  for t in 8 thread {{
    out[t] = bitcast_f32(a[28 - 4*t])
  }}
}}
)",
                     first, before_reading);
}

TEST(Copies, LandAtTheWaitAndFillWithZeros) {
  Interpreted run(parse_kernel(copying("commit\nwait 0\nbarrier")));
  EXPECT_EQ(run.run(), "no error");
  EXPECT_THAT(run.first(3), ::testing::ElementsAre(0, 24, 20));
}

TEST(Copies, NeedAWaitABarrierAndAlignment) {
  EXPECT_THAT(fault_of(copying("commit\nwait 1\nbarrier")), HasSubstr("from unwritten memory"));
  EXPECT_THAT(fault_of(copying("commit\nwait 0")), HasSubstr("with no barrier between"));
  EXPECT_THAT(fault_of(copying("commit\nwait 0\nbarrier", 1)), HasSubstr("not aligned"));
}

TEST(MatrixStatements, AreAlignedAndOpaque) {
  EXPECT_THAT(fault_of(text_with("barrier", "matrix sums[0] += a[2] * a[0]")),
              HasSubstr("two aligned matrices"));
  EXPECT_THAT(fault_of(text_with("barrier", "out[t] = sums[0]")),
              HasSubstr("no elements that a thread could name"));
}

}  // namespace
}  // namespace anyshape::kernel
