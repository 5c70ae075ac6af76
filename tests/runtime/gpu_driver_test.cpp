// The `cuda` and `hip` devices against a driver that records its calls.

#include <gmock/gmock.h>

#include <algorithm>
#include <thread>

#include "base/failure_of.h"
#include "runtime/finalized_devices.h"

namespace anyshape::runtime {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

class GpuDriver : public FinalizedDeviceTest {
 protected:
  static void fail_in(const std::string& call, int code) {
    setenv("MOCK_FAIL", fmt::format("{} {}", call, code).c_str(), 1);
  }

  static void expect_all_given_back(const std::vector<std::string>& log) {
    for (const auto& [made, freed] : {std::pair("allocate", "free"),
                                      {"allocate_pinned", "free_pinned"},
                                      {"load_module", "unload_module"},
                                      {"create_graph", "destroy_graph"},
                                      {"instantiate", "destroy_instance"},
                                      {"create_stream", "destroy_stream"},
                                      {"create_event", "destroy_event"},
                                      {"retain_context", "release_context"}}) {
      const char* failing = std::getenv("MOCK_FAIL");
      const int refused =
          failing != nullptr && std::string_view(failing).starts_with(made + std::string(" ")) ? 1
                                                                                               : 0;
      EXPECT_EQ(std::ranges::count(log, made) - refused, std::ranges::count(log, freed)) << made;
    }
  }

  // The lines that describe the launches of one call of Queue::launch.
  std::vector<std::string> launched(Kernel kernel, const std::vector<uint64_t>& words, Work work) {
    unsetenv("MOCK_CPU_IMAGE");
    const RunOptions options;
    const auto code = open_device(name())->load(example().programs[0].program);
    const auto queue = code->make_queue();
    queue->begin(options);
    queue->launch({kernel, std::as_bytes(std::span(words)), {}, work, 0, "node 'n'"});
    queue->finish();
    std::vector<std::string> lines = calls();
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("  "); });
    // The address of the fault record is the queue's own.
    for (std::string& line : lines) line.replace(line.find("arguments ") + 10, 16, "FAULT");
    return lines;
  }
};

TEST_P(GpuDriver, ListsTheGpusThatHaveATarget) {
  std::vector<std::string> found;
  for (const DeviceInfo& device : list_devices()) {
    if (!device.name.starts_with(GetParam())) continue;
    found.push_back(fmt::format("{} {} {} {} {}", device.name, device.description, device.kind,
                                device.memory_bytes >> 30U, device.capabilities.at(0)));
  }
  EXPECT_THAT(found, is_cuda() ? ElementsAre("cuda:1 Mock GPU 1 discrete 8 sm_86",
                                             "cuda:2 Mock GPU 2 discrete 8 sm_120")
                               : ElementsAre("hip:1 Mock GPU 1 discrete 8 gfx90a",
                                             "hip:2 Mock GPU 2 discrete 8 gfx1100"));
  EXPECT_THAT(
      failure_of([] { open_device(GetParam()); }),
      StartsWith("device_unavailable: device '" + GetParam() + ":0' is not available: target"));
  EXPECT_THAT(failure_of([] { open_device(GetParam() + ":3"); }), HasSubstr("finds 3 GPUs"));
}

TEST_P(GpuDriver, TilesGoByItsComputeUnits) { EXPECT_EQ(open_device(name())->threads(), 40); }

TEST_P(GpuDriver, AllWhoOpenAGpuShareIt) {
  const auto device = open_device(name());
  EXPECT_EQ(open_device(name()), device);
  EXPECT_NE(open_device(GetParam() + ":2"), device);
}

TEST_P(GpuDriver, CallsComeInOrder) {
  auto model = open_example();
  std::vector<std::string> log = calls();
  if (is_cuda()) {
    ASSERT_EQ(log.at(0), "retain_context");
    ASSERT_EQ(log.at(3), "allow_dynamic_bytes 100352");
    log.erase(log.begin() + 3);
    log.erase(log.begin());
  }
  log.resize(3);
  EXPECT_THAT(log, ElementsAre("load_module", "get_function twice", "get_function look_up"));
  run(*model, {0, 1, 2});
  calls();
  // A later run allocates nothing and waits once, for the output and the lookup's fault record.
  run(*model, {2, 1});
  EXPECT_THAT(calls(),
              ElementsAre("upload 16", "launch", StartsWith("  look_up grid 2 1 1"), "launch",
                          StartsWith("  twice grid 2 1 1"), "download 8", "download 24", "wait"));
  model.reset();
  EXPECT_EQ(calls().back() == "release_context", is_cuda());
}

TEST_P(GpuDriver, TheArgumentsAreTheHeaderAndThenTheLayoutsBytes) {
  EXPECT_THAT(launched(look_up, {0x1122334455667788, 0xa0, 0xb0, 0xffffffff00000003}, {5}),
              ElementsAre("  look_up grid 5 1 1 shared 0 arguments FAULT"
                          "0000000005000000"
                          "8877665544332211"
                          "a000000000000000"
                          "b000000000000000"
                          "0300000000000000"));
}

TEST_P(GpuDriver, ALaunchBeyondTheGridIsCutByItsTasks) {
  const std::string addresses = "01000000000000000200000000000000";
  // 64 threads in each of 2^26 workgroups are one too many for HIP.
  EXPECT_THAT(
      launched(twice, {1, 2}, {(1 << 26) + 1}),
      ElementsAre("  twice grid 67108863 1 1 shared 4 arguments FAULT00000000ffffff03" + addresses,
                  "  twice grid 2 1 1 shared 4 arguments FAULTffffff0301000004" + addresses));
  setenv("MOCK_WORKGROUPS", "2", 1);
  setenv("MOCK_CPU_IMAGE", WORKGROUP_IMAGE_PATH, 1);
  EXPECT_THAT(run(*open_example(), {2, 1, 0, 1, 2}), ElementsAre(12, 8, 4, 8, 12));
}

TEST_P(GpuDriver, WorkgroupMemoryIsSizedAtTheLaunchAndBounded) {
  EXPECT_THAT(launched(twice, {1, 2}, {.tasks = 1, .scratch_bytes = 1001}),
              ElementsAre(HasSubstr("shared 1004")));
  // CUDA refuses more than 48 KiB to a kernel that has not asked for it.
  const int64_t most = is_cuda() ? 99 << 10 : 64 << 10;
  EXPECT_THAT(launched(twice, {1, 2}, {.tasks = 1, .scratch_bytes = most - 1024}),
              ElementsAre(HasSubstr(fmt::format("shared {}", most - 1024))));
  const auto too_much = [&] { launched(twice, {1, 2}, {.tasks = 1, .scratch_bytes = most}); };
  EXPECT_EQ(failure_of(too_much),
            fmt::format("unsupported: node 'n': at these sizes it needs {} bytes of workgroup "
                        "memory, but {} allows {}",
                        most + 1024, name(), most));
}

TEST_P(GpuDriver, ThreadsShareAModelAndKeepTheirOwnCurrentDevice) {
  const auto model = open_example();
  void* driver = is_cuda() ? cuda_driver : hip_driver;
  const auto current = reinterpret_cast<int (*)()>(dlsym(driver, "mock_current_device"));
  const auto work = [&] {
    for (int iteration = 0; iteration < 20; ++iteration)
      EXPECT_THAT(run(*model, {1, 2}), ElementsAre(8, 12));
    EXPECT_EQ(current(), is_cuda() ? -1 : 0);
  };
  const std::jthread other(work);
  work();
}

TEST_P(GpuDriver, DispatchesAreTimedByEvents) {
  std::array<int64_t, 2> nanoseconds{};
  run(*open_example(), {0}, {.dispatch_nanoseconds = nanoseconds});
  EXPECT_THAT(nanoseconds, ElementsAre(250'000, 250'000));
  expect_all_given_back(calls());
}

TEST_P(GpuDriver, ACancelledRunLaunchesNothingMore) {
  const auto model = open_example();
  calls();
  std::atomic<bool> cancel = false;
  const RunOptions options{.cancel = &cancel, .before_launch = [&](size_t dispatch, const Work&) {
                             cancel = dispatch == 1;
                           }};
  EXPECT_THAT(failure_of([&] { run(*model, {0}, options); }), StartsWith("cancelled"));
  EXPECT_THAT(calls(), Contains("launch").Times(0));
  EXPECT_THAT(run(*model, {0}), ElementsAre(4));
}

TEST_P(GpuDriver, EachCallThatFailsGivesItsErrorAndLeaksNothing) {
  const std::vector<std::tuple<std::string, int, std::string>> failures{
      {"load_module", 209, "unsupported"},     {"get_function", 500, "invalid_model"},
      {"create_stream", 2, "out_of_memory"},   {"allocate", 2, "out_of_memory"},
      {"allocate_pinned", 2, "out_of_memory"}, {"upload", 1, "internal"},
      {"fill", 999, "device_unavailable"},     {"launch", 701, "unsupported"},
      {"download", 700, "device_lost"},        {"wait", 702, "device_lost"}};
  for (const auto& [call, code, error] : failures) {
    SCOPED_TRACE(call);
    fail_in(call, code);
    const std::string failure = failure_of([] { run(*open_example(), {0}); });
    EXPECT_THAT(failure, StartsWith(error));
    EXPECT_THAT(failure, HasSubstr(fmt::format("failed with MOCK_{}", code)));
    expect_all_given_back(calls());
  }
}

TEST_P(GpuDriver, AGraphThatFailsGivesItsErrorAndLeaksNothing) {
  if (!is_cuda()) GTEST_SKIP() << "only CUDA has graphs";
  for (const char* call : {"create_graph", "add_node", "instantiate", "launch_graph"}) {
    SCOPED_TRACE(call);
    fail_in(call, 2);
    auto model = open_example();
    run(*model, {0});
    EXPECT_THAT(failure_of([&] { run(*model, {0}); }), StartsWith("out_of_memory"));
    EXPECT_THAT(run(*model, {0}), ElementsAre(4));
    model.reset();
    expect_all_given_back(calls());
  }
}

TEST_P(GpuDriver, OnlyARunOfManyMillisecondsWaitsSoThatItCanBeStopped) {
  unsetenv("MOCK_CPU_IMAGE");
  const std::atomic<bool> cancel = false;
  const RunOptions options{.cancel = &cancel};
  const auto code = open_device(name())->load(example().programs[0].program);
  const auto queue = code->make_queue();
  const auto waits_in_ten_launches = [&](int64_t operations) {
    const std::array<uint64_t, 2> arguments{};
    queue->begin(options);
    for (int i = 0; i < 10; ++i) {
      queue->launch({twice, std::as_bytes(std::span(arguments)), {}, {1, operations}});
    }
    queue->finish();
    return std::ranges::count(calls(), "wait");
  };
  // 40 compute units are taken to do 10^12 operations in the longest stretch.
  EXPECT_EQ(waits_in_ten_launches(100'000'000'000), 1);
  EXPECT_EQ(waits_in_ten_launches(500'000'000'000), 5);
}

TEST_P(GpuDriver, AnErrorNamesTheVendorsCallAndItsLog) {
  fail_in("load_module", 218);
  EXPECT_EQ(failure_of([] { open_example(); }),
            is_cuda() ? "unsupported: the CUDA driver refuses: cuModuleLoadDataEx failed with "
                        "MOCK_218: line 7 is wrong"
                      : "unsupported: the HIP driver refuses: hipModuleLoadDataEx failed with "
                        "MOCK_218");
}

TEST_P(GpuDriver, AModelWorksAgainAfterRunningOutOfMemory) {
  const auto model = open_example();
  fail_in("allocate", 2);
  EXPECT_THAT(failure_of([&] { run(*model, {0}); }), StartsWith("out_of_memory"));
  unsetenv("MOCK_FAIL");
  EXPECT_THAT(run(*model, {0}), ElementsAre(4));
}

TEST_P(GpuDriver, ALostGpuIsNotUsedAgain) {
  const auto model = open_example();
  fail_in("wait", 700);
  EXPECT_THAT(failure_of([&] { run(*model, {0}); }), StartsWith("device_lost"));
  unsetenv("MOCK_FAIL");
  calls();
  EXPECT_THAT(failure_of([&] { run(*model, {0}); }), HasSubstr("was lost in earlier work"));
  EXPECT_THAT(calls(), IsEmpty());
}

TEST_P(GpuDriver, AForkedChildDoesNotCallTheDriver) {
  auto model = open_example();
  calls();
  const auto in_child = [&] {
    std::fputs(failure_of([&] { run(*model, {0}); }).c_str(), stderr);
    model.reset();
    std::_Exit(0);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "device_unavailable: .* forked");
  EXPECT_THAT(calls(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Vendors, GpuDriver, testing::Values("cuda", "hip"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace anyshape::runtime
