// What holds on every device that runs finalised SPIR-V.

#include <gmock/gmock.h>

#include <numeric>

#include "base/failure_of.h"
#include "runtime/finalized_devices.h"

namespace anyshape::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Finalized : public FinalizedDeviceTest {
 protected:
  Finalized() { queue->begin(options); }

  template <typename Element>
  DeviceMemory uploaded(const std::vector<Element>& values) {
    DeviceMemory memory = device->allocate(std::span(values).size_bytes());
    queue->upload(memory.address, std::as_bytes(std::span(values)).data(), memory.size);
    queue->finish();
    return memory;
  }

  template <typename Element>
  std::vector<Element> downloaded(const DeviceMemory& memory) {
    std::vector<Element> values(memory.size / sizeof(Element));
    queue->download(reinterpret_cast<std::byte*>(values.data()), memory.address, memory.size);
    queue->finish();
    return values;
  }

  RunOptions options;
  std::shared_ptr<Device> device = open_device(name());
  std::unique_ptr<Code> code = device->load(example().programs[0].program);
  std::unique_ptr<Queue> queue = code->make_queue();
};

TEST_P(Finalized, RunsAModelAtSeveralShapes) {
  const auto model = open_example();
  EXPECT_THAT(run(*model, {2, 0, 1}), ElementsAre(12, 4, 8));
  EXPECT_THAT(run(*model, {}), ElementsAre());
  EXPECT_EQ(run(*model, std::vector<int64_t>(1000, 1)), std::vector<float>(1000, 8));
}

TEST_P(Finalized, ABadIndexNamesItsNodeAndTheNextRunWorks) {
  const auto model = open_example();
  const auto run_badly = [&] { run(*model, {0, 31000}); };
  EXPECT_EQ(failure_of(run_badly),
            "invalid_input: node '/Gather' (Gather): index 31000 is outside its table of 3 rows");
  EXPECT_THAT(run(*model, {1}), ElementsAre(8));
}

TEST_P(Finalized, TheFirstFaultOfThousandsOfLaunchesIsReportedOnce) {
  const DeviceMemory indices = uploaded<int64_t>({0, 7});
  const DeviceMemory table = uploaded<float>({1, 2});
  const auto launch = [&](size_t dispatch, bool is_bad) {
    const std::array<uint64_t, 4> arguments{indices.address + (is_bad ? 8 : 0), table.address,
                                            table.address + 4, 1};
    queue->launch({look_up, std::as_bytes(std::span(arguments)), {}, {1}, dispatch});
  };
  for (size_t dispatch = 0; dispatch < 2100; ++dispatch) launch(dispatch, dispatch >= 1030);
  const Fault fault = queue->finish().value_or(Fault());
  EXPECT_EQ(fault.dispatch, 1030);
  EXPECT_EQ(fault.index.index, 7);
  launch(0, false);
  EXPECT_FALSE(queue->finish().has_value());
}

TEST_P(Finalized, EachLaunchKeepsItsOwnSpilledArguments) {
  const DeviceMemory total = uploaded<int64_t>({0});
  constexpr int64_t launches = 500;  // More than fit the block for them.
  std::array<int64_t, 21> arguments{static_cast<int64_t>(total.address)};
  for (int64_t i = 0; i < launches; ++i) {
    std::iota(arguments.begin() + 1, arguments.end(), 20 * i + 1);
    queue->launch({sum, std::as_bytes(std::span(arguments)), {}, {1}});
  }
  EXPECT_THAT(downloaded<int64_t>(total), ElementsAre(20 * launches * (20 * launches + 1) / 2));
}

TEST_P(Finalized, ABareShaderGetsItsWholeBlockAndItsGrid) {
  const DeviceMemory buffer = uploaded(std::vector<int32_t>(6));
  const std::array<uint64_t, 3> block{100, buffer.address, buffer.size};
  Launch launch{number, std::as_bytes(std::span(block)), {}, {6}};
  launch.grid = {2, 1, 3};
  queue->launch(launch);
  EXPECT_THAT(downloaded<int32_t>(buffer), ElementsAre(100, 103, 106, 109, 112, 115));
  launch.arguments = launch.arguments.first(16);
  EXPECT_THAT(failure_of([&] { queue->launch(launch); }), HasSubstr("takes other arguments"));
}

TEST_P(Finalized, RefusesATensorThatAShaderCannotIndex) {
  const std::array<uint64_t, 2> arguments{};
  const Access huge{0, uint64_t{1} << 31U};
  const Launch launch{twice, std::as_bytes(std::span(arguments)), {&huge, 1}, {1}, 0, "node 'big'"};
  ASSERT_TRUE(queue->reads_accesses());
  EXPECT_THAT(failure_of([&] { queue->launch(launch); }),
              HasSubstr("unsupported: node 'big': at these sizes it needs 2147483648 bytes"));
}

TEST_P(Finalized, RefusesAnImageWithoutTheKernel) {
  module::Program program = example().programs[0].program;
  program.kernels[0].symbol = "other";
  EXPECT_EQ(failure_of([&] { device->load(program); }),
            "invalid_model: the code image lacks the kernel 'other'");
}

INSTANTIATE_TEST_SUITE_P(Devices, Finalized, testing::Values("cpu", "cuda", "hip"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace anyshape::runtime
