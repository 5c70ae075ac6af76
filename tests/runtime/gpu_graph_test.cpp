// Which runs on the `cuda` device go as one graph, by the log of the recording driver.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "base/failure_of.h"
#include "runtime/finalized_devices.h"
#include "runtime/tensor.h"

namespace anyshape::runtime {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class GpuGraph : public FinalizedDeviceTest {
 protected:
  void run_at(size_t length) {
    EXPECT_EQ(run(*model, std::vector<int64_t>(length, 1)), std::vector<float>(length, 8));
  }
  int64_t count(const char* call) { return std::ranges::count(calls(), call); }

  std::unique_ptr<Model> model = open_example();
};

TEST_P(GpuGraph, ARepeatedRunMakesOneLaunchCallAndNoAllocation) {
  run_at(3);
  EXPECT_THAT(calls(), Not(Contains("create_graph")));
  run_at(3);
  EXPECT_THAT(calls(), ElementsAre("create_graph", "add_node", StartsWith("  look_up"), "add_node",
                                   StartsWith("  twice"), "instantiate", "upload 24",
                                   "launch_graph", "download 12", "download 24", "wait"));
  EXPECT_THAT(run(*model, {2, 1, 0}), ElementsAre(12, 8, 4));
  EXPECT_THAT(calls(),
              ElementsAre("upload 24", "launch_graph", "download 12", "download 24", "wait"));
}

TEST_P(GpuGraph, DozensOfShapesInTurnAllReplay) {
  for (int round = 0; round < 3; ++round) {
    calls();
    for (size_t length = 48; length > 0; --length) run_at(length);
  }
  const std::vector<std::string> log = calls();
  EXPECT_THAT(log, Contains("launch_graph").Times(48));
  EXPECT_EQ(log.size(), 48 * 5);
}

TEST_P(GpuGraph, AGraphFollowsAnArenaThatHasGrown) {
  for (const size_t length : {2, 2, 900}) run_at(length);
  calls();
  run_at(2);
  const std::vector<std::string> log = calls();
  EXPECT_THAT(log, Contains("update_node").Times(2));
  EXPECT_THAT(log, Not(Contains("instantiate")));
}

TEST_P(GpuGraph, OnlyTheNodeWhoseTensorHasMovedIsUpdated) {
  const Tensor ids = make_tensor(model->device(), DType::i64, {2});
  std::array<Tensor, 3> outputs;
  for (Tensor& y : outputs) {
    y = make_tensor(model->device(), DType::f32, {2});
    calls();
    const Destination destination{.tensor = &y};
    model->run({{input_of("ids", ids)}}, {.destinations = {&destination, 1}});
  }
  EXPECT_THAT(calls(), ElementsAre("update_node", StartsWith("  twice"), "launch_graph",
                                   "download 24", "wait"));
  for (const Tensor& y : outputs) {
    std::array<float, 2> values{};
    read(y, reinterpret_cast<std::byte*>(values.data()));
    EXPECT_THAT(values, ElementsAre(4, 4));
  }
}

TEST_P(GpuGraph, GraphsThatDoNotPayAreSoonNoLongerMade) {
  const auto run_each_twice = [&](size_t first, size_t end) {
    for (size_t step = 2 * first; step < 2 * end; ++step) run_at(step / 2);
  };
  run_each_twice(1, 70);
  EXPECT_EQ(count("instantiate"), 64);
  run_each_twice(70, 140);
  const std::vector<std::string> log = calls();
  EXPECT_THAT(log, Not(Contains("instantiate")));
  EXPECT_THAT(log, Contains("destroy_instance").Times(64 - 5));
  for (int i = 0; i < 10; ++i) run_at(200);
  EXPECT_EQ(count("launch_graph"), 2);
}

TEST_P(GpuGraph, ABadIndexInAReplayNamesItsNode) {
  for (int i = 0; i < 2; ++i) run_at(2);
  calls();
  EXPECT_THAT(failure_of([&] { run(*model, {0, 9}); }), HasSubstr("(Gather): index 9 is outside"));
  EXPECT_EQ(count("launch_graph"), 1);
  run_at(2);
}

TEST_P(GpuGraph, AReplayGetsItsOwnSpilledArguments) {
  const Tensor total = make_tensor(model->device(), DType::i64, {});
  const RunOptions options;
  const auto code = model->device()->load(example().programs[0].program);
  const auto queue = code->make_queue();
  std::array<int64_t, 21> arguments{static_cast<int64_t>(total.address())};
  calls();
  for (int64_t i = 0; i < 6; ++i) {
    queue->begin(options);
    std::iota(arguments.begin() + 1, arguments.end(), 20 * i + 1);
    queue->launch({sum, std::as_bytes(std::span(arguments)), {}, {1}});
    if (i % 2 == 1) queue->finish();
  }
  EXPECT_EQ(count("launch_graph"), 2);
  int64_t value = 0;
  read(total, reinterpret_cast<std::byte*>(&value));
  EXPECT_EQ(value, 120 * 121 / 2);
}

TEST_P(GpuGraph, ATimedRunLaunchesKernelByKernel) {
  for (int i = 0; i < 2; ++i) run_at(1);
  calls();
  std::array<int64_t, 2> nanoseconds{};
  run(*model, {1}, {.dispatch_nanoseconds = nanoseconds});
  EXPECT_EQ(count("launch"), 2);
  EXPECT_THAT(nanoseconds, ElementsAre(250'000, 250'000));
}

TEST_P(GpuGraph, TheEnvironmentCanSwitchGraphsOff) {
  setenv("ANYSHAPE_NO_GPU_GRAPHS", "1", 1);
  calls();
  for (int i = 0; i < 3; ++i) run_at(1);
  unsetenv("ANYSHAPE_NO_GPU_GRAPHS");
  EXPECT_EQ(count("launch"), 6);
}

INSTANTIATE_TEST_SUITE_P(Vendors, GpuGraph, testing::Values("cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace anyshape::runtime
