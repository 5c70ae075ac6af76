#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/failure_of.h"
#include "module/example.h"
#include "module/plan_codec.h"
#include "module/plan_text.h"
#include "module/verify.h"

namespace anyshape::module {
namespace {

using testing::HasSubstr;

Program example() { return example_module().programs[0].program; }

TEST(Arguments, ScalarsFollowAddressesNaturallyAligned) {
  const auto layout =
      lay_out_arguments(1, std::array{DType::u8, DType::i64, DType::i16, DType::i32});
  std::vector<int> offsets;
  offsets.reserve(layout.scalars.size());
  for (const auto& scalar : layout.scalars) offsets.push_back(scalar.offset);
  EXPECT_THAT(offsets, testing::ElementsAre(8, 16, 24, 28));
  EXPECT_EQ(layout.bytes, 32);
}

TEST(Target, AnUnknownNameListsTheKnownOnes) {
  EXPECT_THAT(failure_of([] { target::parse_target("z80"); }), HasSubstr("x86-64-v2, aarch64"));
  EXPECT_TRUE(target::runs_on_host(target::host_target()));
}

TEST(Plan, Prints) {
  EXPECT_EQ(to_string(example().run), R"(input 'ids': i64[n]
output 'y': f32[n]
check -n + 1000 >= 0, else node 'limit' (Slice): "{} is more than {}" with n, 1000
%0 = input 0, 8*n bytes
%1 = prepared 0, 12 bytes
%2 = arena, 4*n bytes, live 0..1
%3 = output 0, 4*n bytes
0: map kernel 1(%0, %1, %2; 3), n tasks  # node '/Gather' (Gather)
1: map kernel 0(%2, %3), n tasks
)");
}

TEST(Plan, TheVerifierFindsWhatWouldCrashARun) {
  const auto after = [](void (*damage)(Program&)) {
    Program program = example();
    damage(program);
    return failure_of([&] { verify(program); });
  };
  EXPECT_EQ(after([](Program&) {}), "no failure");
  EXPECT_THAT(after([](Program& it) { it.run.buffers[2].last_use = 0; }), HasSubstr("lifetime"));
  EXPECT_THAT(after([](Program& it) { it.run.dispatches[0].tasks = sym::symbol("m"); }),
              HasSubstr("no input binds 'm'"));
  EXPECT_THAT(after([](Program& it) { it.run.inputs[0].shape[0] += 1; }), HasSubstr("extent"));
  EXPECT_THAT(after([](Program& it) { it.run.dispatches[0].addresses[0].buffer = 9; }),
              HasSubstr("buffer 9"));
  EXPECT_THAT(after([](Program& it) { it.run.dispatches[0].kernel = 0; }), HasSubstr("arguments"));
  EXPECT_THAT(after([](Program& it) { it.weights.clear(); }), HasSubstr("weight 0"));
  EXPECT_THAT(after([](Program& it) { it.run.buffers[1].index = 1; }), HasSubstr("prepared"));
  EXPECT_THAT(after([](Program& it) { it.kernels[0].arguments.bytes = INT32_MAX; }),
              HasSubstr("overrun"));
  EXPECT_THAT(after([](Program& it) { it.prepare = {.growths = {{.inputs = {7}}}}; }),
              HasSubstr("not flat"));
}

TEST(PlanCodec, KeepsEveryExpressionInItsForm) {
  const sym::Expr a = sym::symbol("a", {1, 512});
  const sym::Expr b = sym::symbol("b");
  const sym::Expr unsimplified(sym::make_atom(sym::AtomKind::min, {a, 1000}));
  Program program = example();
  program.run.dispatches[0].scalars = {unsimplified,
                                       INT64_MIN,
                                       INT64_MAX,
                                       a * a * b - 7 * floor_div(b, a),
                                       select(a - b, mod(b, 3), max(a, b)),
                                       broadcast(broadcast(a, b), sym::symbol("c"))};
  const Program decoded = decode_plans(encode_plans(program));
  EXPECT_EQ(decoded.run.dispatches[0].scalars, program.run.dispatches[0].scalars);
  EXPECT_EQ(to_string(decoded.run), to_string(program.run));
  EXPECT_EQ(encode_plans(decoded).text(), encode_plans(program).text());
}

TEST(PlanCodec, RefusesEveryTruncation) {
  const Bytes bytes = encode_plans(example());
  for (size_t size = 0; size < bytes.size; ++size) {
    EXPECT_THAT(failure_of([&] { decode_plans(bytes.slice(0, size)); }), HasSubstr("malformed"));
  }
}

}  // namespace
}  // namespace anyshape::module
