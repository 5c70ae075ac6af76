#include "runtime/exec/executor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <thread>

#include <atomic>
#include "base/failure_of.h"
#include "module/verify.h"
#include "runtime/devices/cpu/device.h"

namespace anyshape::runtime {
namespace {

using module::BufferKind;
using testing::ElementsAre;
using testing::HasSubstr;

struct AddArguments {
  const float *a, *b;
  float* sum;
  int32_t columns;
};

// A task is a row.
ANYSHAPE_KERNEL_CALL void add(const void* block, int64_t row, void* /*scratch*/,
                              module::TaskState* /*state*/) {
  const auto& [a, b, sum, columns] = *static_cast<const AddArguments*>(block);
  for (int64_t i = row * columns; i < (row + 1) * columns; ++i) sum[i] = a[i] + b[i];
}

struct Tensor {
  std::vector<int64_t> shape;
  std::vector<float> values;

  Tensor(std::initializer_list<int64_t> extents) : shape(extents) {
    values.resize(byte_count(DType::f32, shape) / 4);
    std::iota(values.begin(), values.end(), 0.0F);
  }
  Input as(std::string_view name) const { return {name, DType::f32, shape, {}, values.data()}; }
};

std::vector<float> values_of(const Array& array) {
  const auto* first = reinterpret_cast<const float*>(array.bytes.data);
  return {first, first + array.bytes.size / 4};
}

// y = (a + b) + a, through the arena.
class ExecutorTest : public testing::Test {
 protected:
  Executor make(uint64_t memory_limit = 0) {
    verify(plan);
    return {plan, signature, {host, *code, entries}, std::make_shared<MemoryLimit>(memory_limit)};
  }

  // Also shows that the next run works.
  std::string failure_with(const std::vector<Input>& inputs) {
    Executor executor = make();
    std::string failure = failure_of([&] { executor.run(inputs); });
    const Tensor good{1, 2};
    EXPECT_THAT(values_of(executor.run({{good.as("a"), good.as("b")}})[0]), ElementsAre(0, 3));
    return failure;
  }

  sym::Expr n = sym::symbol("n");
  sym::Expr m = sym::symbol("m");
  module::Plan plan{
      .inputs = {{"a", DType::f32, {n, m}}, {"b", DType::f32, {n, m}}},
      .outputs = {{"y", DType::f32, {n, m}}},
      .buffers = {{BufferKind::input, 0},
                  {BufferKind::input, 1},
                  {.bytes = 4 * n * m, .last_use = 1},
                  {BufferKind::output, 0}},
      .dispatches = {{.addresses = {{0}, {1}, {2}}, .scalars = {m}, .tasks = n, .family = "map"},
                     {.addresses = {{2}, {0}, {3}}, .scalars = {m}, .tasks = n, .family = "map"}}};
  module::Signature signature{
      .inputs = {{"a", DType::f32, {{-1, "batch"}, {}}}, {"b", DType::f32, {{-1, "batch"}, {}}}}};
  std::vector<module::KernelEntry> entries{
      {"add", module::lay_out_arguments(3, std::array{DType::i32})}};
  cpu::Host host{2};
  std::unique_ptr<Code> code = host.load(cpu::Image{.kernels = {add}});
  Tensor x{2, 2};
};

TEST_F(ExecutorTest, RunsManyShapesOnManyThreads) {
  Executor unlimited = make();
  // The largest run takes 288,000 bytes.
  Executor limited = make(400'000);
  const auto work = [&](int64_t seed) {
    for (int64_t iteration = 0; iteration < 60; ++iteration) {
      Executor& executor = iteration % 2 == 0 ? unlimited : limited;
      const Tensor input{(iteration * seed) % 13, iteration % 11 * 300};
      const Array output = executor.run({{input.as("b"), input.as("a")}})[0];
      std::vector<float> expected = input.values;
      for (float& value : expected) value *= 3;
      ASSERT_EQ(output.shape, input.shape);
      ASSERT_EQ(values_of(output), expected);
      if (iteration % 17 == 0) executor.release_memory();
    }
  };
  std::array<std::jthread, 8> threads;
  for (int i = 0; i < 8; ++i) threads[i] = std::jthread(work, i + 1);
}

TEST_F(ExecutorTest, LaterRunsLeaveAnOutputAloneButReuseADroppedOne) {
  Executor executor = make();
  const Tensor large{100, 1000};
  const std::vector inputs{large.as("a"), large.as("b")};
  const Array kept = executor.run(inputs)[0];
  const std::byte* dropped = executor.run(inputs)[0].bytes.data;
  EXPECT_NE(dropped, kept.bytes.data);
  EXPECT_EQ(executor.run(inputs)[0].bytes.data, dropped);
}

TEST_F(ExecutorTest, TakesStridedInputs) {
  const std::array<int64_t, 2> transposed{4, 8};
  const std::array<int64_t, 2> reversed_row{0, -4};
  const std::vector<Input> inputs{{"a", DType::f32, x.shape, transposed, x.values.data()},
                                  {"b", DType::f32, x.shape, reversed_row, &x.values[3]}};
  EXPECT_THAT(values_of(make().run(inputs)[0]), ElementsAre(3, 6, 5, 8));
}

TEST_F(ExecutorTest, WritesIntoTheCallersMemoryEvenOverAnInput) {
  std::vector<float> memory{0, 1, 2, 3, 0};
  const std::vector<Input> inputs{{"a", DType::f32, x.shape, {}, memory.data()}, x.as("b")};
  Destination destination{reinterpret_cast<std::byte*>(&memory[1]), 16};
  make().run(inputs, {.destinations = {&destination, 1}});
  EXPECT_THAT(memory, ElementsAre(0, 0, 3, 6, 9));
  destination.capacity = 15;
  EXPECT_EQ(failure_of([&] { make().run(inputs, {.destinations = {&destination, 1}}); }),
            "invalid_input: output 'y' needs 16 bytes, but its buffer has 15");
}

TEST_F(ExecutorTest, NamesTheInputThatIsWrong) {
  EXPECT_EQ(failure_with({x.as("a")}), "invalid_input: input 'b' is missing");
  EXPECT_EQ(failure_with({x.as("a"), x.as("c")}),
            "invalid_input: the model has no input 'c'; its inputs are 'a', 'b'");
  EXPECT_EQ(failure_with({x.as("a"), x.as("a")}), "invalid_input: input 'a' is given twice");
  EXPECT_EQ(failure_with({x.as("a"), {"b", DType::i32, x.shape}}),
            "invalid_input: input 'b' has type int32, but the model takes float");
  EXPECT_EQ(failure_with({x.as("a"), Tensor{4}.as("b")}),
            "invalid_input: input 'b' has rank 1 (shape [4]), but the model takes rank 2 (shape "
            "[batch, ?])");
  EXPECT_EQ(failure_with({x.as("a"), Tensor{3, 2}.as("b")}),
            "invalid_input: input 'b' has batch = 3, but 'a' has batch = 2");
  plan.inputs[1].shape[1] = 2;
  EXPECT_EQ(failure_with({x.as("a"), Tensor{2, 5}.as("b")}),
            "invalid_input: input 'b' has size 5 on axis 1, but the model takes the shape "
            "[batch, 2]");
}

TEST_F(ExecutorTest, AFailedCheckComesBeforeWhatReliesOnIt) {
  plan.checks = {{m - 1, "node 'r' (Reshape)", "cannot divide {} by {}", {n, m}}};
  plan.dispatches[0].scratch_bytes = floor_div(n, m);
  const Tensor empty{3, 0};
  EXPECT_EQ(failure_with({empty.as("a"), empty.as("b")}),
            "invalid_input: node 'r' (Reshape): cannot divide 3 by 0; input 'a' has batch = 3, "
            "input 'a' has size 0 on axis 1");
}

TEST_F(ExecutorTest, RefusesSizesThatOverflow) {
  const auto at = [&](std::array<int64_t, 2> shape) {
    return failure_with({{"a", DType::f32, shape}, {"b", DType::f32, shape}});
  };
  EXPECT_THAT(at({1, int64_t{1} << 31U}), HasSubstr("does not fit a kernel's int32 argument"));
  EXPECT_THAT(at({int64_t{1} << 30U, int64_t{1} << 30U}), HasSubstr("out_of_memory"));
  EXPECT_THAT(at({int64_t{1} << 40U, int64_t{1} << 40U}), HasSubstr("invalid_input"));
}

TEST_F(ExecutorTest, KeepsToTheMemoryLimit) {
  Executor executor = make(10'000);
  const Tensor large{100, 100};
  EXPECT_THAT(failure_of([&] { executor.run({{large.as("a"), large.as("b")}}); }),
              HasSubstr("out_of_memory: the run needs 80000 bytes, but the memory limit is 10000"));
  EXPECT_NO_THROW(executor.run({{x.as("a"), x.as("b")}}));
}

TEST_F(ExecutorTest, CanBeCancelled) {
  const std::atomic<bool> cancel = true;
  EXPECT_EQ(failure_of([&] { make().run({{x.as("a"), x.as("b")}}, {.cancel = &cancel}); }),
            "cancelled: the run was cancelled");
}

TEST_F(ExecutorTest, BindsTheThreadCount) {
  plan.dispatches[0].tasks = sym::symbol(std::string(module::threads_symbol));
  EXPECT_EQ(make().sizer().size({{9, 9}}).dispatches[0].tasks, 2);
}

}  // namespace
}  // namespace anyshape::runtime
