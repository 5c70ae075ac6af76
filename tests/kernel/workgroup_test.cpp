#include "kernel/workgroup.h"

#include <gtest/gtest.h>

#include <algorithm>

#include <fmt/format.h>
#include "interpreted.h"
#include "ir_text/parse_kernel.h"
#include "kernel/software_pipelining.h"
#include "kernel/text.h"
#include "kernel/unroll.h"
#include "sym/text.h"

namespace anyshape::kernel {
namespace {

Kernel kernel_of(const std::string& body) {
  return parse_kernel("kernel k(in: device f32, out: device f32; n) threads 8 {" + body + "}");
}

std::string layout_of(const Kernel& kernel) {
  const WorkgroupLayout layout = lay_out_workgroup(kernel);
  std::string text;
  for (const auto& [buffer, offset] : layout.word_offsets) {
    text += fmt::format("{} at {}, ", kernel.buffers[buffer].name, sym::to_string(offset));
  }
  return text + sym::to_string(layout.words);
}

Traffic traffic_of(const std::string& body) {
  return Interpreted(parse_kernel("kernel k(in: device f32, out: device f32;) threads 32 {"
                                  "allocate tile: workgroup f32[1024]\nfor t in 32 thread {" +
                                  body + "}}"))
      .traffic();
}

TEST(Traffic, CountsTheSectorsOfEachAccessOfASubgroup) {
  EXPECT_EQ(traffic_of("out[t] = 1.0").bytes_fetched, 128);
  EXPECT_EQ(traffic_of("out[t + 1] = 1.0").bytes_fetched, 160);
  EXPECT_EQ(traffic_of("tile[t] = in[3]").bytes_used, 4);
  EXPECT_EQ(traffic_of("for j in 4 vector { out[4*t + j] = 1.0 }").bytes_fetched, 512);
  EXPECT_EQ(traffic_of("for j in 4 unrolled { out[4*t + j] = 1.0 }").bytes_fetched, 4 * 512);
  EXPECT_EQ(traffic_of("for j in 4 vector { out[4*t + j] = 1.0 if 4*t + j < 200 }").bytes_fetched,
            4 * 512);
}

TEST(Traffic, CountsTheWordsThatOneBankIsAskedFor) {
  EXPECT_EQ(traffic_of("tile[33*(t%31) + t/31] = 1.0").bank_ways, 2);
  EXPECT_EQ(traffic_of("tile[31*t] = 1.0").bank_ways, 1);
  EXPECT_EQ(traffic_of("tile[32*t] = 1.0").bank_ways, 32);
  EXPECT_EQ(traffic_of("for j in 4 vector { tile[4*t + j] = 1.0 }").bank_ways, 1);
  EXPECT_EQ(traffic_of("for j in 4 unrolled { tile[4*t + j] = 1.0 }").bank_ways, 4);
}

TEST(Traffic, LeavesTheEpilogueOutOfAProductsOperands) {
  const Traffic traffic = traffic_of(R"(
allocate sum: f32[1]
sum[0] = 0.0
for k in 3 { sum[0] += in[32*k + t] * in[k] }
out[t] = sum[0] + in[t]
)");
  EXPECT_EQ(traffic.multiply_adds, 3 * 32);
  EXPECT_EQ(traffic.operand_bytes, 3 * (128 + 4));
}

TEST(PipelineLoops, LoadsEachTileDuringTheIterationBeforeIt) {
  const std::string compute = "for t in 8 thread { out[8*k + t] = tile[7 - t] }";
  Kernel kernel = kernel_of(R"(
for k in n {
  let first = 8*k
  allocate tile: workgroup f32[8]
  for t in 8 thread { tile[t] = in[first + t] * 2.0 }
)" + compute + "}");
  const std::string before = to_string(kernel);
  pipeline_loops(kernel, {{"another", 0}});
  EXPECT_EQ(to_string(kernel), before);
  EXPECT_TRUE(pipeline_loops(kernel, {{"k", 0}}).empty());
  EXPECT_EQ(to_string(kernel), to_string(kernel_of(R"(
allocate ahead3: f32[1]
if n >= 1 { for t in 8 thread { ahead3[0] = in[t] } }
for k in n {
  let first = 8*k
  allocate tile: workgroup f32[8]
  for t in 8 thread { tile[t] = ahead3[0] * 2.0 }
  barrier
  if n >= k + 2 { for t in 8 thread { ahead3[0] = in[8*k + t + 8] } }
)" + compute + "}")));
}

TEST(PipelineLoops, LeavesALoadOfWhatTheKernelWrites) {
  Kernel kernel = kernel_of(R"(
for k in n {
  allocate tile: workgroup f32[8]
  for t in 8 thread { tile[t] = out[t] }
  for t in 8 thread { out[t] = tile[7 - t] }
})");
  const std::string before = to_string(kernel);
  EXPECT_TRUE(pipeline_loops(kernel, {{"k", 0}}).contains("k"));
  EXPECT_EQ(to_string(kernel), before);
}

TEST(WorkgroupLayout, EndedBlocksMakeRoom) {
  EXPECT_EQ(layout_of(kernel_of(R"(
allocate a: workgroup u8[n]
allocate own: f32[100]
for i in n { allocate b: workgroup i64[8] }
allocate c: workgroup f32[4]
)")),
            "a at 0, b at n, c at n, n + 16");
}

TEST(WorkgroupLayout, ABufferThatIsAllocatedTwiceHasRoomBothTimes) {
  EXPECT_EQ(layout_of(kernel_of(R"(
if n >= 1 { allocate a: workgroup f32[2] } else {
  allocate b: workgroup f32[3]
  allocate a: workgroup f32[5]
}
)")),
            "a at 0, b at 5, 8");
}

TEST(WorkgroupLayout, SurvivesUnrolling) {
  Kernel kernel = kernel_of(
      "for i in 2 unrolled {\nallocate a: workgroup f32[2]\nbarrier\n}\nallocate b: workgroup "
      "f32[3]");
  EXPECT_EQ(layout_of(kernel), "a at 0, b at 2, 5");
  unroll_loops(kernel);
  EXPECT_EQ(layout_of(kernel), "a at 0, b at 2, 5");
  EXPECT_EQ(std::ranges::count(kernel.body, StatementKind::barrier, &Statement::kind), 2);
}

// Takes the barriers out of `body`, and expects just those to be put back.
void expect_barriers(const std::string& body) {
  std::string bare = body;
  const std::string word = "barrier";
  while (bare.find(word) != std::string::npos) bare.erase(bare.find(word), word.size());
  Kernel kernel = kernel_of(bare);
  place_barriers(kernel);
  EXPECT_EQ(to_string(kernel), to_string(kernel_of(body)));
  place_barriers(kernel);
  EXPECT_EQ(to_string(kernel), to_string(kernel_of(body))) << "the second time";
}

TEST(PlaceBarriers, ATiledProductHasTwoAnIteration) {
  expect_barriers(R"(
allocate sum: f32[1]
for k in n {
  allocate a: workgroup f32[8]
  for t in 8 thread { a[t] = in[k + t] }
  allocate b: workgroup f32[n]
  for t in 8 thread { b[t] = in[k + t] }
  barrier
  for t in 8 thread { sum[0] += a[7 - t] * b[0] }
  barrier
}
for t in 8 thread { out[t] = sum[0] }
)");
}

TEST(PlaceBarriers, WhatOnlyTheFirstIterationNeedsGoesBeforeTheLoop) {
  expect_barriers(R"(
allocate a: workgroup f32[8]
for t in 8 thread { a[t] = in[t] }
barrier
for k in n { for t in 8 thread { out[8*k + t] = a[7 - t] } }
for t in 8 thread { out[t] += a[0] }
)");
}

TEST(PlaceBarriers, TasksAndSingleIterationsHaveNoNextIteration) {
  const std::string body = R"({
  allocate a: workgroup f32[8]
  for t in 8 thread { a[t] = in[t] }
  barrier
  for t in 8 thread { out[t] = a[7 - t] }
})";
  expect_barriers("for w in n task " + body);
  expect_barriers("for w in min(n, 1) " + body);
}

TEST(PlaceBarriers, ReusedStorageNeedsOne) {
  expect_barriers(R"(
allocate own: f32[1]
if n >= 1 {
  allocate a: workgroup f32[8]
  for t in 8 thread { a[t] = in[t] }
  barrier
  own[0] = a[0]
}
allocate b: workgroup f32[8]
barrier
for t in 8 thread { b[t] = own[0] }
)");
}

TEST(PlaceBarriers, OneThatMayBeSkippedDoesNotCount) {
  const auto around = [](const std::string& head, const std::string& after) {
    return "allocate a: workgroup f32[8]\nallocate b: workgroup f32[8]\nfor t in 8 thread { a[t] = "
           "in[t] }\n" +
           head +
           " {\nfor t in 8 thread { b[t] = in[t] }\nbarrier\nfor t in 8 thread { out[t] = b[0] "
           "}\n" +
           after + "\nfor t in 8 thread { let p in [0, 7] := i32(a[0]) }\n";
  };
  expect_barriers(around("if n >= 1", "}\nbarrier"));
  expect_barriers(around("for k in n", "barrier\n}\nbarrier"));
  expect_barriers(around("for k in n + 1", "barrier\n}"));
}

template <typename T>
void expect_reductions(DType type, int threads) {
  for (const int lanes : {4, 8, 16, 32, 64}) {
    // Thread t holds t and t + 1; in the second iteration, one more.
    Kernel kernel =
        parse_kernel(fmt::format(R"(kernel k(in: device {0}, out: device {0}) threads {1} {{
for iteration in 2 {{
  allocate total: {0}[2]
  allocate most: {0}[1]
  for t in {1} thread {{
    for i in 2 unrolled {{ total[i] = in[t + i + iteration] }}
    most[0] = in[t + iteration]
  }}
  reduce sum total[2]
  reduce max most[1]
  for t in {1} thread {{ out[t + {1}*iteration] = total[0] + total[1] - most[0] }}
}}
}})",
                                 short_name(type), threads));
    expand_reductions(kernel);
    place_barriers(kernel);
    EXPECT_EQ(to_string(kernel).find(" reduce"), std::string::npos);
    Interpreted<T> run(kernel);
    run.dispatch.lanes = lanes;
    ASSERT_EQ(run.run(), "no error") << to_string(kernel);
    std::vector<T> expected(threads, threads * threads - threads + 1);
    expected.resize(2 * threads, threads * threads + threads);
    EXPECT_EQ(run.first(2 * threads), expected) << threads << " threads, " << lanes << " lanes";
    EXPECT_LE(run.outcome.iterations, most_iterations(kernel).offset());
  }
}

TEST(ExpandReductions, EveryThreadGetsTheResultAtAnySubgroupSize) {
  for (const int threads : {1, 2, 3, 5, 8, 33, 100, 128}) {
    expect_reductions<float>(DType::f32, threads);
    expect_reductions<int64_t>(DType::i64, threads);
    expect_reductions<uint16_t>(DType::u16, threads);
  }
}

TEST(ExpandReductions, OneThreadHasNothingToDo) {
  Kernel kernel =
      parse_kernel("kernel k() threads 1 {\nallocate own: f32[1]\nreduce sum own[1]\n}");
  expand_reductions(kernel);
  EXPECT_EQ(to_string(kernel), "kernel k() threads 1 {\n  allocate own: f32[1]\n}\n");
}

int64_t iterations_of(const std::string& body, int64_t n) {
  return sym::evaluate(most_iterations(kernel_of(body)), {{"n", n}});
}

TEST(MostIterations, CountsSerialLoopsWithAnIterationToFindTheEnd) {
  EXPECT_EQ(iterations_of("for w in n task { for t in 8 thread { for i in 4 unrolled {} } }", 100),
            0);
  EXPECT_EQ(iterations_of("for i in n {}", 100), 101);
  EXPECT_EQ(iterations_of("for i in n { for j in 3 {} }", 100), 100 * (1 + 4) + 2);
  EXPECT_EQ(iterations_of(
                "for i in 2 unrolled { if n >= 5 { for j in n {} } else { for j in 3 {} } }", 100),
            2 * (101 + 4));
}

TEST(MostIterations, BoundsExtentsThatDependOnVariables) {
  EXPECT_EQ(iterations_of("for t in 8 thread { for i in (n - t + 7)/8 {} }", 100), 14);
  EXPECT_EQ(iterations_of("for w in n task { for i in w + 1 {} }", 100), 101);
  EXPECT_EQ(
      iterations_of("for w in n task {\nlet end = min(4*w + 4, n)\nfor i in end - 4*w {}\n}", 100),
      5);
  EXPECT_EQ(iterations_of("for w in n task { for i in w%n + 10/n {} }", 0), 11);
  EXPECT_EQ(iterations_of("for i in subgroups {}", 0), 3);
  EXPECT_EQ(
      iterations_of("for t in 8 thread {\nlet p in [0, 9] := i32(in[t])\nfor i in p {}\n}", 0), 10);
}

}  // namespace
}  // namespace anyshape::kernel
