#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include <atomic>
#include <mutex>
#include <utility>
#include "base/failure_of.h"
#include "base/os/files.h"
#include "base/temporary_folder.h"
#include "runtime/devices/vulkan/device.h"
#include "runtime/devices/vulkan/settings.h"
#include "runtime/shaders.h"

namespace anyshape::runtime::vulkan {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Words = std::vector<uint32_t>;

Words counting(size_t count, uint32_t first = 0) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

// A queue with the commands that the tests need, on words.
struct Driver {
  const module::Program& program;
  std::unique_ptr<Queue> queue;

  void upload(uint64_t to, const Words& words) const {
    queue->upload(to, reinterpret_cast<const std::byte*>(words.data()), 4 * words.size());
  }
  void download(Words& words, uint64_t from) const {
    queue->download(reinterpret_cast<std::byte*>(words.data()), from, 4 * words.size());
  }
  Words read(uint64_t from, size_t count) const {
    Words words(count);
    download(words, from);
    EXPECT_FALSE(queue->finish());
    return words;
  }
  void add(uint64_t to, uint64_t from, uint32_t addend, const Work& work, size_t number = 0,
           AddingKernel kernel = add_pushed) const {
    const module::ArgumentLayout& layout = program.kernels[kernel].arguments;
    std::vector<std::byte> block(layout.bytes);
    std::memcpy(block.data(), &from, 8);
    std::memcpy(&block[8], &to, 8);
    std::memcpy(&block[layout.scalars.back().offset], &addend, 4);
    const uint64_t bytes = 4 * work.tasks;
    const std::array<Access, 2> accesses{{{from, from + bytes}, {to, to + bytes, true}}};
    queue->launch({kernel, block, accesses, work, number, "node 'n' (Add)"});
  }
};

// The parameter forces staging.
class VulkanQueue : public ::testing::TestWithParam<bool> {
 protected:
  VulkanQueue() {
    setenv("ANYSHAPE_CACHE_DIR", cache.path().c_str(), 1);
    code = device->load(program);
    run.queue = code->make_queue();
    run.queue->begin(options);
  }

  void watch(std::vector<Command>& commands) {
    const std::lock_guard lock(mutex);
    size_t work = 0;
    std::erase_if(commands, [&](const Command& command) {
      if (std::holds_alternative<Barrier>(command) && barriers++ == removed_barrier) return true;
      if (command.index() <= 2) trace += "DC|"[command.index()];
      work += command.index() <= 1 ? 1 : 0;
      return false;
    });
    if (alter) alter(commands);
    submissions += work > 0 ? 1 : 0;
    if (cancel_on_submission) cancel = true;
  }

  // Starts from `words` at `a`, with nothing in flight.
  void start_with(const Words& words) {
    run.upload(a, words);
    run.queue->finish();
    trace.clear();
    barriers = submissions = 0;
  }

  TemporaryFolder cache;
  std::mutex mutex;
  std::string trace;  // D for a dispatch, C for a copy and | for a barrier.
  int barriers = 0;
  int removed_barrier = -1;
  std::function<void(std::vector<Command>&)> alter;
  int submissions = 0;
  bool cancel_on_submission = false;
  std::atomic<bool> cancel = false;
  RunOptions options{.cancel = &cancel};
  const module::Program program = adding_program();
  std::shared_ptr<Device> device = open_device(
      std::nullopt, {true, GetParam(), [this](std::vector<Command>& list) { watch(list); }});
  DeviceMemory memory = device->allocate(size_t{3} << 20U);
  uint64_t a = memory.address;
  uint64_t b = a + (1U << 20U);
  uint64_t c = b + (1U << 20U);
  std::unique_ptr<Code> code;
  Driver run{program};
};

INSTANTIATE_TEST_SUITE_P(DirectAndStaged, VulkanQueue, ::testing::Bool());

TEST_P(VulkanQueue, PlacesBarriersOnlyWhereRangesOverlap) {
  start_with({1, 2});
  run.add(b, a, 10, {2});
  run.add(b + 8, a, 20, {2});      // Reads the same, and writes next to it.
  run.add(c, b + 4, 100, {2});     // Reads what both wrote.
  run.add(b + 8, a, 30, {1});      // Writes what was read.
  run.add(b + 8, a + 4, 40, {1});  // Writes what was written.
  run.queue->copy(c + 8, b + 8, 4);
  EXPECT_THAT(run.read(c, 3), ElementsAre(112, 121, 42));
  EXPECT_EQ(trace, GetParam() ? "DD|D|D|D|C|C|" : "DD|D|D|D|C|");
  EXPECT_EQ(submissions, 1);
}

TEST_P(VulkanQueue, IndependentChainsShareTheirBarriers) {
  start_with({1});
  for (const uint64_t chain : {b, c}) {
    run.add(chain, a, chain == b ? 10 : 20, {1});
    run.add(chain + 4, chain, 100, {1});
    run.add(chain + 8, chain + 4, 1000, {1});
  }
  run.add(a, a, 1, {1});  // Both chains start by reading this.
  run.queue->finish();
  EXPECT_EQ(trace, "DD|DDD|DD|");
  EXPECT_THAT(run.read(b, 3), ElementsAre(11, 111, 1111));
  EXPECT_THAT(run.read(c, 3), ElementsAre(21, 121, 1121));
}

// Some launches are cut across submissions. Each list runs twice, so its buffers are used again.
TEST_P(VulkanQueue, RandomCommandsTakeEffectAsIfInOrder) {
  constexpr size_t pairs = 12;
  Words expected = counting(2 * pairs);
  start_with(expected);
  for (const int seed : {1, 1, 2, 2, 1}) {
    std::mt19937 random(seed);
    run.queue->begin(options);
    for (int command = 0; command < 200; ++command) {
      const size_t to = 2 * (random() % pairs);
      const size_t from = 2 * (random() % pairs);
      const uint32_t addend = to != from && random() % 4 == 0 ? 0 : 1 + random() % 100;
      const int64_t operations = random() % 4 == 0 ? 15'000'000'000 : 0;
      if (addend == 0) {
        run.queue->copy(a + 4 * to, a + 4 * from, 8);
      } else {
        run.add(a + 4 * to, a + 4 * from, addend, {2, operations});
      }
      for (const size_t i : {0, 1}) expected[to + i] = expected[from + i] + addend;
    }
    EXPECT_EQ(run.read(a, 2 * pairs), expected) << seed;
  }
}

TEST_P(VulkanQueue, ACopyIsRecordedAgainForANewBlockAtTheSameAddress) {
  for (uint32_t iteration = 0; iteration < 4; ++iteration) {
    start_with({iteration});
    const DeviceMemory block = device->allocate(size_t{40} << 20U);
    run.queue->begin(options);
    run.queue->copy(block.address, a, 4);
    EXPECT_THAT(run.read(block.address, 1), ElementsAre(iteration));
  }
}

TEST_P(VulkanQueue, TransfersTakeEffectInOrder) {
  const Words first{1};
  const Words second{2};
  Words early(1);
  Words late(1);
  run.upload(a, first);
  run.add(b, a, 10, {1});
  run.download(early, b);
  run.upload(a, second);
  run.add(b, a, 10, {1});
  run.download(late, b);
  run.upload(b, first);
  EXPECT_THAT(run.read(b, 1), ElementsAre(1));
  EXPECT_THAT(early, ElementsAre(11));
  EXPECT_THAT(late, ElementsAre(12));
}

TEST_P(VulkanQueue, TransfersMoreThanItsStagingBufferHolds) {
  const Words words = counting(18'000'001);
  const DeviceMemory large = device->allocate(4 * words.size());
  run.upload(large.address, words);
  const Words back = run.read(large.address, words.size());
  EXPECT_EQ(std::memcmp(back.data(), words.data(), large.size), 0);
}

TEST_P(VulkanQueue, EachQueuedDispatchKeepsItsOwnArguments) {
  ASSERT_FALSE(spills(program.kernels[add_pushed].arguments));
  ASSERT_TRUE(spills(program.kernels[add_spilled].arguments));
  start_with({5});
  constexpr uint32_t count = 2100;  // More than the queue leaves unfinished.
  for (uint32_t i = 0; i < count; ++i) {
    run.add(b + 4 * i, a, i, {1}, i, i % 8 == 0 ? add_pushed : add_spilled);
  }
  EXPECT_EQ(run.read(b, count), counting(count, 5));
}

TEST_P(VulkanQueue, FoldsALongGridAndRunsEachTaskOnce) {
  for (const int64_t tasks : {65'535, 65'536, 131'071}) {
    start_with(counting(tasks + 2));
    run.add(a, a, 1, {tasks});
    Words expected = counting(tasks, 1);
    expected.insert(expected.end(), {uint32_t(tasks), uint32_t(tasks + 1)});
    EXPECT_TRUE(run.read(a, tasks + 2) == expected) << tasks;
  }
}

TEST_P(VulkanQueue, CutsLongWorkIntoShortSubmissions) {
  start_with(counting(101));
  run.add(a, a, 1, {.tasks = 101, .operations = 35'000'000'000});
  EXPECT_EQ(run.read(a, 101), counting(101, 1));
  EXPECT_GE(submissions, 4);
}

TEST_P(VulkanQueue, CanBeCancelledBetweenSubmissions) {
  start_with(counting(100));
  cancel_on_submission = true;
  EXPECT_EQ(failure_of([&] { run.add(a, a, 1, {.tasks = 100, .operations = 1'000'000'000'000}); }),
            "cancelled: the run was cancelled");
  EXPECT_EQ(submissions, 1);
}

TEST_P(VulkanQueue, ReportsTheFirstDispatchWithABadIndex) {
  start_with({0, 0, bad_word});
  run.add(b, a, 0, {2}, 4);
  run.add(b, a, 0, {3}, 5);
  run.add(c, b, 0, {3}, 6);
  const std::optional<Fault> fault = run.queue->finish();
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->dispatch, 5);
  EXPECT_EQ(fault->index.index, 2);
  run.add(b, a, 0, {2});
  EXPECT_FALSE(run.queue->finish());
}

TEST_P(VulkanQueue, RoundsWorkgroupMemoryUpToAFewSizes) {
  start_with({0});
  uint64_t to = b;
  for (const int64_t bytes : {0, 1024, 1025, 5000, 16384}) {
    run.add(std::exchange(to, to + 4), a, 0, {.tasks = 1, .scratch_bytes = bytes}, 0, add_sized);
  }
  EXPECT_THAT(run.read(b, 5), ElementsAre(256, 256, 512, 2048, 4096));
  EXPECT_THAT(failure_of([&] { run.add(b, a, 0, {.tasks = 1, .scratch_bytes = 1 << 20}); }),
              HasSubstr("unsupported: node 'n' (Add): at these sizes it needs 1048576 bytes of "
                        "workgroup memory, but device 'vulkan:"));
}

TEST_P(VulkanQueue, RefusesMoreIterationsThanTheDriverRuns) {
  const int64_t most = choose_adapter(list_adapters(Instance::get(true)), {}).most_iterations();
  if (most == INT64_MAX) GTEST_SKIP() << "this driver has no limit";
  run.add(b, a, 0, {.tasks = 1, .iterations = most});
  EXPECT_THAT(failure_of([&] { run.add(b, a, 0, {.tasks = 1, .iterations = most + 1}); }),
              HasSubstr("needs 65536 loop iterations in one thread"));
}

TEST_P(VulkanQueue, RefusesATensorThatThirtyTwoBitsCannotIndex) {
  EXPECT_THAT(failure_of([&] { run.add(b, a, 0, {.tasks = 1 << 29}); }),
              HasSubstr("needs 2147483648 bytes in one tensor"));
}

TEST_P(VulkanQueue, TimesEachDispatch) {
  start_with(counting(200'000));
  std::vector<int64_t> times(3);
  options.dispatch_nanoseconds = times;
  run.add(b, a, 0, {200'000}, 2);
  run.add(c, a, 0, {200'000}, 0);
  run.queue->finish();
  EXPECT_THAT(times, ElementsAre(::testing::Gt(1000), 0, ::testing::Gt(1000)));
}

TEST_P(VulkanQueue, ThreadsShareADevice) {
  const auto work = [&](uint32_t addend) {
    const Driver own{program, code->make_queue()};
    const Words words = counting(50);
    for (int iteration = 0; iteration < 20; ++iteration) {
      const DeviceMemory block = device->allocate(200);
      own.queue->begin(options);
      own.upload(block.address, words);
      own.add(block.address, block.address, addend, {50}, 0, add_spilled);
      EXPECT_EQ(own.read(block.address, 50), counting(50, addend));
    }
  };
  const std::jthread other(work, 7);
  work(9);
}

TEST_P(VulkanQueue, KeepsTheDriversCacheOnDiskAndSurvivesItsDamage) {
  start_with({1});
  EXPECT_TRUE(os::list_folder(cache.path()).empty());
  run.add(b, a, 1, {1});
  run.queue->finish();
  const std::vector<os::FolderEntry> files = os::list_folder(cache.path());
  ASSERT_EQ(files.size(), 1);
  const auto rewrites = [&] {
    const Bytes before = os::map_file(cache / files[0].name, ErrorCode::internal);
    const std::unique_ptr<Code> again = device->load(program);
    const Driver own{program, again->make_queue()};
    own.queue->begin(options);
    own.add(b, a, 2, {1});
    EXPECT_THAT(own.read(b, 1), ElementsAre(3));
    return os::map_file(cache / files[0].name, ErrorCode::internal).text() != before.text();
  };
  EXPECT_FALSE(rewrites());
  os::write_file(cache / files[0].name, std::string(files[0].bytes, 'x'));
  EXPECT_TRUE(rewrites());
}

TEST_P(VulkanQueue, TheCheckerFindsAMissingBarrierBetweenDispatches) {
  start_with({1});
  removed_barrier = 0;
  run.add(b, a, 1, {1}, 0);
  run.add(c, b, 1, {1}, 1);
  EXPECT_THAT(failure_of([&] { run.queue->finish(); }),
              ContainsRegex("internal: .* no barrier after dispatch 0 writes .* dispatch 1 reads"));
}

TEST_P(VulkanQueue, TheCheckerFindsAMissingBarrierBeforeReuse) {
  start_with({1});
  removed_barrier = 0;
  run.add(b, a, 1, {1}, 0);
  run.add(a, c, 1, {1}, 1);
  EXPECT_THAT(failure_of([&] { run.queue->finish(); }),
              ContainsRegex("no barrier after dispatch 0 reads .* dispatch 1 writes"));
}

TEST_P(VulkanQueue, TheCheckerFindsADispatchThatPassedItsProducer) {
  start_with({1});
  alter = [](std::vector<Command>& commands) {
    const auto first = std::ranges::find(commands, 0, &Command::index);
    if (first != commands.end()) std::swap(first[0], first[2]);
  };
  run.add(b, a, 1, {1}, 0);
  run.add(c, b, 1, {1}, 1);
  EXPECT_THAT(failure_of([&] { run.queue->finish(); }),
              ContainsRegex("dispatch 1 reads .* before dispatch 0 writes .* asked for first"));
}

TEST_P(VulkanQueue, TheCheckerFindsAMissingBarrierAfterAnUpload) {
  start_with({1});
  removed_barrier = 0;
  const Words words{2};
  run.add(c, a, 1, {1}, 0);
  run.upload(b, words);
  run.add(b, b, 1, {1}, 1);
  EXPECT_THAT(failure_of([&] { run.queue->finish(); }),
              ContainsRegex("no barrier after a copy writes .* dispatch 1 reads"));
}

TEST_P(VulkanQueue, TheCheckerFindsAMissingBarrierBeforeReadBack) {
  start_with({1});
  removed_barrier = GetParam() ? 1 : 0;
  run.add(b, a, 1, {1});
  EXPECT_THAT(failure_of([&] { run.read(b, 1); }),
              ContainsRegex("no barrier after (dispatch 0|a copy) writes .* the host reads"));
}

}  // namespace
}  // namespace anyshape::runtime::vulkan
