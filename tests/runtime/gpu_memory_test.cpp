// Staging, pooled memory and shared memory on the `cuda` and `hip` devices.

#include <gmock/gmock.h>

#include <numeric>

#include "base/failure_of.h"
#include "runtime/finalized_devices.h"
#include "runtime/tensor.h"

namespace anyshape::runtime {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class GpuMemory : public FinalizedDeviceTest {
 protected:
  Tensor unwritten(int64_t count) { return make_unwritten_tensor(device, DType::i32, {count}); }

  static void fill(const Tensor& tensor, const std::vector<int32_t>& values) {
    write(tensor, {.type = DType::i32, .shape = tensor.shape, .data = values.data()});
  }
  static std::vector<int32_t> values_of(const Tensor& tensor) {
    std::vector<int32_t> values(tensor.shape[0]);
    read(tensor, reinterpret_cast<std::byte*>(values.data()));
    return values;
  }
  static Tensor run_to_tensor(Model& model, int64_t length) {
    const Array ids{DType::i64, {length}, module::bytes_of(std::vector<int64_t>(length))};
    Tensor y;
    const Destination destination{.tensor = &y};
    model.run({{Input::of("ids", ids)}}, {.destinations = {&destination, 1}});
    return y;
  }

  std::shared_ptr<Device> device = open_device(name());
};

TEST_P(GpuMemory, ACopyMakesNoStreamAndPassesThroughPinnedMemory) {
  const Tensor tensor = unwritten(3);
  fill(tensor, {0, 0, 0});
  calls();
  fill(tensor, {1, 2, 3});
  EXPECT_THAT(values_of(tensor), ElementsAre(1, 2, 3));
  EXPECT_THAT(calls(), ElementsAre("upload 12", "wait", "download 12", "wait"));
}

TEST_P(GpuMemory, ATransferLargerThanTheStagingMemoryReusesIt) {
  std::vector<int32_t> values((size_t{33} << 18U) + 5);
  std::iota(values.begin(), values.end(), 0);
  const Tensor tensor = unwritten(std::ssize(values));
  fill(tensor, values);
  EXPECT_TRUE(values_of(tensor) == values);
  const std::vector<std::string> log = calls();
  EXPECT_THAT(log, Contains("allocate_pinned").Times(32));
  EXPECT_THAT(log, Contains("wait_for_event").Times(33));
}

TEST_P(GpuMemory, OnlyAdjacentUploadsBecomeOne) {
  const Tensor tensor = make_tensor(device, DType::i32, {4});
  const RunOptions options;
  const auto code = device->load({});
  const auto queue = code->make_queue();
  queue->begin(options);
  calls();
  for (const int32_t position : {0, 1, 3}) {
    const int32_t value = position + 1;
    queue->upload(tensor.address() + position * sizeof value,
                  reinterpret_cast<const std::byte*>(&value), sizeof value);
  }
  queue->finish();
  EXPECT_THAT(calls(), ElementsAre("upload 8", "upload 4", "wait"));
  EXPECT_THAT(values_of(tensor), ElementsAre(1, 2, 0, 4));
}

TEST_P(GpuMemory, OutputsThatStayOnTheDeviceComeFromAPool) {
  const auto model = open_example();
  run_to_tensor(*model, 1000);
  calls();
  for (const int64_t length : {1000, 600, 900}) run_to_tensor(*model, length);
  std::vector<std::string> log = calls();
  EXPECT_THAT(log, Not(Contains("allocate")));
  EXPECT_THAT(log, Not(Contains("free")));

  const Tensor held = run_to_tensor(*model, 1000);
  EXPECT_NE(run_to_tensor(*model, 1000).address(), held.address());
  calls();
  model->release_memory();
  log = calls();
  // The arena, the fault records and the output that was dropped.
  EXPECT_THAT(log, Contains("free").Times(3));
  EXPECT_THAT(log, Contains("free_pinned"));
}

TEST_P(GpuMemory, UnderAMemoryLimitNoOutputIsKept) {
  module::Module module = example();
  Model model(module.signature, module.programs[0], device,
              std::make_shared<MemoryLimit>(1U << 20U));
  Tensor y = run_to_tensor(model, 10);
  calls();
  y = {};
  EXPECT_THAT(calls(), ElementsAre("free"));
}

TEST_P(GpuMemory, ThePoolIsBounded) {
  std::vector<Tensor> tensors;
  tensors.reserve(260);
  for (int i = 0; i < 260; ++i) tensors.push_back(unwritten(1));
  calls();
  tensors.clear();
  EXPECT_THAT(calls(), ElementsAre("free", "free", "free", "free"));
}

TEST_P(GpuMemory, IdleBlocksGoBackWhenTheDriverRunsOut) {
  unwritten(1);
  calls();
  setenv("MOCK_FAIL", "allocate 2", 1);
  EXPECT_THAT(failure_of([&] { device->allocate(1000); }), StartsWith("out_of_memory"));
  EXPECT_THAT(calls(), ElementsAre("allocate", "free", "allocate"));
}

TEST_P(GpuMemory, ASharedBlockIsReusedOnlyAfterTheStreamsThatMayUseIt) {
  for (const auto& [streams, wait] : {std::pair(Sharing::default_stream, "wait_for_default_stream"),
                                      {Sharing::any_stream, "wait_for_all"}}) {
    share(unwritten(8), streams);
    calls();
    EXPECT_FALSE(unwritten(8).memory.is_shared());
    EXPECT_THAT(calls(), ElementsAre(wait));
    unwritten(8);
    EXPECT_THAT(calls(), IsEmpty());
  }
}

TEST_P(GpuMemory, OnlyItsOwnAlignedMemoryIsBorrowed) {
  const DeviceMemory own = device->allocate(256);
  const DeviceMemory other = open_device(GetParam() + ":2")->allocate(256);
  const auto borrow = [&](uint64_t address, int64_t count) {
    return borrow_tensor(device, nullptr, address, DType::i32, {count}, {1});
  };
  EXPECT_TRUE(may_overlap(borrow(own.address, 64), borrow(own.address + 4, 1)));
  EXPECT_FALSE(may_overlap(borrow(own.address, 1), borrow(own.address + 4, 1)));
  EXPECT_THAT(failure_of([&] { borrow(own.address + 2, 1); }), HasSubstr("is not aligned"));
  const std::string stray = "is not in the memory of '" + name() + "'";
  EXPECT_THAT(failure_of([&] { borrow(own.address, 65); }), HasSubstr(stray));
  EXPECT_THAT(failure_of([&] { borrow(other.address, 1); }), HasSubstr(stray));
  EXPECT_THAT(failure_of([&] { borrow(host_address(&stray), 1); }), HasSubstr(stray));
}

INSTANTIATE_TEST_SUITE_P(Vendors, GpuMemory, testing::Values("cuda", "hip"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace anyshape::runtime
