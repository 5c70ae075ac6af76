#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include <atomic>
#include <future>
#include <latch>
#include <thread>
#include "base/failure_of.h"
#include "module/plan_codec.h"
#include "module/plan_text.h"
#include "module/verify.h"
#include "runtime/devices/cpu/device.h"
#include "runtime/exec/executor.h"
#include "support/arrays.h"

namespace anyshape::runtime {
namespace {

using module::BufferKind;
using module::Step;
using module::StepKind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct FillArguments {
  int64_t* place;
  int64_t first;
};

ANYSHAPE_KERNEL_CALL void fill(const void* block, int64_t task, void* /*scratch*/,
                               module::TaskState* /*state*/) {
  const auto& [place, first] = *static_cast<const FillArguments*>(block);
  place[task] = first + task;
}

// The processor, which counts what it allocates, and may pass for a device with memory of its own.
struct CountingDevice final : Device {
  std::string name() const override { return "counting"; }
  bool is_host() const override { return shares_memory; }
  int threads() const override { return 1; }
  DeviceMemory allocate(size_t bytes) override {
    ++allocations;
    allocated_bytes += bytes;
    return host.allocate(bytes);
  }
  std::unique_ptr<Code> load(const module::Program& program) override { return host.load(program); }

  cpu::Host host;
  bool shares_memory = true;
  std::atomic<int> allocations = 0;
  std::atomic<size_t> allocated_bytes = 0;
};

// y = 0, 1, … up to the input's one element, which a loop appends one by one.
class PlanInterpreterTest : public ::testing::TestWithParam<bool> {
 protected:
  PlanInterpreterTest() {
    device.shares_memory = GetParam();
    for (module::Buffer& buffer : plan.buffers) buffer.space = MemorySpace::device;
    plan.buffers[1].space = MemorySpace::host;
  }

  Executor make(uint64_t memory_limit = 0) {
    verify(plan);
    return {plan, signature, {device, *code, entries}, std::make_shared<MemoryLimit>(memory_limit)};
  }

  static std::vector<int64_t> run(Executor& executor, int64_t count,
                                  const RunOptions& options = {}) {
    const Array input = testing::integers({1}, {count});
    return testing::elements_of<int64_t>(executor.run({{Input::of("x", input)}}, options)[0]);
  }

  sym::Expr k = sym::symbol("k");
  sym::Expr t = sym::symbol("t");
  module::Plan plan{
      .inputs = {{"x", DType::i64, {1}}},
      .outputs = {{"y", DType::i64, {k}}},
      .buffers = {{BufferKind::input, 0, 8},
                  {BufferKind::pooled, 0, 8},
                  {BufferKind::pooled},
                  {BufferKind::output, 0, 8 * k}},
      .dispatches = {{.addresses = {{2, 8 * t}}, .scalars = {t}, .tasks = 1, .family = "map"}},
      .steps = {
          {.kind = StepKind::allocate, .to = {{1}}, .values = {8}},
          {.kind = StepKind::transfer, .to = {{1}}, .from = {{0}}, .values = {8}},
          {.kind = StepKind::read,
           .from = {{1}},
           .symbols = {k},
           .check = {.origin = "node 'count' (Loop)"}},
          {.kind = StepKind::release, .from = {{1}}},
          {.kind = StepKind::allocate, .to = {{2}}, .values = {0}},
          {.kind = StepKind::loop,
           .symbols = {t},
           .values = {k, 0},
           .blocks = {{Step{.kind = StepKind::grow, .to = {{2}}, .values = {8 * t + 8, 8 * t}},
                       Step{StepKind::run, 0, 1}}}},
          {.kind = StepKind::allocate, .to = {{3}}, .values = {8 * k}},
          {.kind = StepKind::transfer, .to = {{3}}, .from = {{2}}, .values = {8 * k}},
          {.kind = StepKind::release, .from = {{2}}}}};
  module::Signature signature;
  std::vector<module::KernelEntry> entries{
      {"fill", module::lay_out_arguments(1, std::array{DType::i64})}};
  CountingDevice device;
  std::unique_ptr<Code> code = device.host.load(cpu::Image{.kernels = {fill}});
};

INSTANTIATE_TEST_SUITE_P(SharesMemory, PlanInterpreterTest, ::testing::Bool());

TEST_P(PlanInterpreterTest, GivesAnOutputWhoseSizeComesFromData) {
  Executor executor = make();
  EXPECT_THAT(run(executor, 3), ElementsAre(0, 1, 2));
  EXPECT_THAT(run(executor, 0), ElementsAre());
  EXPECT_EQ(failure_of([&] { run(executor, -2); }),
            "invalid_input: node 'count' (Loop): a size must be at least 0, but is -2");
  EXPECT_THAT(run(executor, 1), ElementsAre(0));
}

TEST_P(PlanInterpreterTest, GrowsABufferInLinearTimeAndThenAllocatesNothing) {
  constexpr int64_t count = 20'000;
  std::vector<int64_t> expected(count);
  std::iota(expected.begin(), expected.end(), 0);
  Executor executor = make();
  EXPECT_EQ(run(executor, count), expected);
  // A block is filled at most once, by the copy of the one before it.
  EXPECT_LT(device.allocated_bytes, 8 * (8 * count));
  run(executor, count);
  device.allocations = 0;
  EXPECT_EQ(run(executor, count), expected);
  EXPECT_EQ(device.allocations, 0);
}

TEST_P(PlanInterpreterTest, KeepsToTheMemoryLimit) {
  Executor executor = make(50'000);
  EXPECT_EQ(run(executor, 1000).size(), 1000U);
  EXPECT_THAT(failure_of([&] { run(executor, int64_t{1} << 40U); }),
              HasSubstr("out_of_memory: the run needs"));
  EXPECT_LT(device.allocated_bytes, 150'000U);
  EXPECT_THAT(run(executor, 2), ElementsAre(0, 1));
}

TEST_P(PlanInterpreterTest, RunsThatOutgrowTheLimitTogetherAllFinish) {
  constexpr int threads = 4;
  std::vector<int64_t> expected(2000);
  std::iota(expected.begin(), expected.end(), 0);
  Executor executor = make(50'000);
  std::latch all_under_way(threads);
  const auto work = [&] {
    bool has_met = false;
    const RunOptions options{.before_launch = [&](size_t, const Work&) {
      if (!std::exchange(has_met, true)) all_under_way.arrive_and_wait();
    }};
    EXPECT_EQ(run(executor, std::ssize(expected), options), expected);
  };
  std::array<std::jthread, threads> all;
  for (std::jthread& thread : all) thread = std::jthread(work);
}

TEST_P(PlanInterpreterTest, ARunThatIsCrowdedOutStartsAgain) {
  const auto limit = std::make_shared<MemoryLimit>(50'000);
  Executor executor(plan, signature, {device, *code, entries}, limit);
  std::optional<Budget> other(std::in_place, *limit);
  EXPECT_TRUE(other->try_start(30'000, 0));
  auto result = std::async(std::launch::async, [&] { return run(executor, 2000); });
  while (Budget(*limit).try_start(0, 0)) std::this_thread::yield();
  other.reset();
  std::vector<int64_t> expected(2000);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(result.get(), expected);
}

TEST_P(PlanInterpreterTest, CanBeCancelledInsideALoop) {
  Executor executor = make();
  std::atomic<bool> cancel = false;
  int iterations = 0;
  const RunOptions options{
      .cancel = &cancel, .before_launch = [&](size_t, const Work&) { cancel = ++iterations == 5; }};
  EXPECT_EQ(failure_of([&] { run(executor, INT64_MAX, options); }),
            "cancelled: the run was cancelled");
  EXPECT_EQ(iterations, 5);
}

TEST_P(PlanInterpreterTest, WritesIntoTheCallersMemoryIfItIsLargeEnough) {
  Executor executor = make();
  std::array<int64_t, 3> memory{9, 9, 9};
  const std::array destinations{
      Destination{reinterpret_cast<std::byte*>(memory.data()), sizeof memory}};
  run(executor, 2, {.destinations = destinations});
  EXPECT_THAT(memory, ElementsAre(0, 1, 9));
  EXPECT_EQ(failure_of([&] { run(executor, 4, {.destinations = destinations}); }),
            "invalid_input: output 'y' needs 32 bytes, but its buffer has 24");
}

TEST_P(PlanInterpreterTest, ItsStepsSurviveTheCodec) {
  const module::Program program{.run = plan};
  EXPECT_EQ("\n" + to_string(module::decode_plans(encode_plans(program)).run), R"(
input 'x': i64[1]
output 'y': i64[k]
%0 = input 0, 8 bytes in device memory
%1 = pooled, 8 bytes
%2 = pooled, 0 bytes in device memory
%3 = output 0, 8*k bytes in device memory
allocate %1, 8 bytes
transfer %1 <- %0, 8 bytes
read k <- %1
release %1
allocate %2, 0 bytes
loop t < k {
  grow %2 from 8*t to 8*t + 8 bytes
  0: map kernel 0(%2[8*t]; t), 1 tasks
}
allocate %3, 8*k bytes
transfer %3 <- %2, 8*k bytes
release %2
)");
}

TEST_P(PlanInterpreterTest, TheVerifierFindsStepsThatWouldCrashARun) {
  using Steps = std::vector<Step>;
  const auto after = [&](void (*damage)(Steps&)) {
    module::Plan damaged = plan;
    damage(damaged.steps);
    return failure_of([&] { verify(damaged); });
  };
  EXPECT_THAT(after([](Steps& it) { it.erase(it.begin() + 4); }), HasSubstr("may have no memory"));
  EXPECT_THAT(after([](Steps& it) { it.erase(it.begin() + 2); }), HasSubstr("binds 'k'"));
  EXPECT_THAT(after([](Steps& it) { it[6].values = {sym::symbol("t")}; }), HasSubstr("binds 't'"));
  EXPECT_THAT(after([](Steps& it) { it[5].blocks[0].push_back(it[8]); }), HasSubstr("the next"));
  EXPECT_THAT(after([](Steps& it) { it[5].blocks[0].pop_back(); }), HasSubstr("in no segment"));
  EXPECT_THAT(after([](Steps& it) { it[5].blocks.clear(); }), HasSubstr("malformed"));
  EXPECT_THAT(after([](Steps& it) { it[2].from = {{0}}; }), HasSubstr("cannot use buffer 0"));
  EXPECT_THAT(after([](Steps& it) { it[1].to = {{0}}; }), HasSubstr("read-only"));
  EXPECT_THAT(after([](Steps& it) { it.resize(6); }), HasSubstr("output 0"));
}

TEST(Segment, PlacesItsArenaAgainOnlyForOtherSizes) {
  const sym::Expr n = sym::symbol("n");
  const sym::Expr t = sym::symbol("t");
  const module::Plan plan{.inputs = {{"x", DType::i64, {n, t}}},
                          .buffers = {{.bytes = 8 * n}},
                          .dispatches = {{.addresses = {{0}}, .scalars = {t}, .tasks = n}}};
  const std::array<module::KernelEntry, 1> entries{
      {{"fill", module::lay_out_arguments(1, std::array{DType::i64})}}};
  const module::Signature signature;
  const Sizer sizer(plan, entries, signature, 1);
  // No planner would choose this offset.
  SizedPlan latest = sizer.size({{5, 0}});
  latest.arena_offsets = {640};
  SizedPlan next;
  sizer.size({{5, 1}}, next, &latest);
  EXPECT_THAT(next.arena_offsets, ElementsAre(640));
  sizer.size({{6, 1}}, next, &latest);
  EXPECT_THAT(next.arena_offsets, ElementsAre(0));
}

}  // namespace
}  // namespace anyshape::runtime
